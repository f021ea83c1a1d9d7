#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "weir/model.h"
#include "weir/observer.h"
#include "weir/options.h"
#include "weir/plan.h"
#include "weir/request.h"
#include "weir/stats.h"

namespace weir {

/// Follows one request. The calls come in order from the engine's thread, so they must be quick.
/// Any of them may be empty. If `on_delta` throws, that request fails with the exception.
struct Listener {
  std::function<void(const Delta&)> on_delta;
  std::function<void(const Reply&)> on_reply;          ///< The last call, unless it failed.
  std::function<void(std::exception_ptr)> on_failure;  ///< The last call if it failed.
};

/// A request in flight. Copies share it, and dropping them leaves it running.
class Generation {
 public:
  /// Ends the request within a step; its reply keeps what it has so far. Safe in a signal handler.
  void cancel() const noexcept;

  /// Waits for the end, and rethrows a failure. Not for use inside a Listener.
  Reply wait() const;

  struct State;

 private:
  friend class Engine;
  explicit Generation(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// A request that has been validated, with its schemas compiled. Copies share it.
class PreparedRequest {
 public:
  /// The keywords that were passed over in schemas that are not strict, as in
  /// "response_format#/properties/a/pattern" or "tools#NAME/properties/a/pattern".
  std::span<const std::string> unenforced() const;

 private:
  friend class Engine;
  struct State;
  explicit PreparedRequest(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A model's weights on a device, and the thread that runs requests on them in one batch.
/// Every method may be called from any thread.
class Engine {
 public:
  /// The engine keeps `observer.notice`, and may call it later from any thread.
  explicit Engine(const Model& model, const EngineOptions& options = {},
                  const Observer& observer = {});
  ~Engine();  ///< Cancels what is in flight.
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;

  const Model& model() const;
  const EngineInfo& info() const;

  /// As of the last step. A request whose reply has arrived is counted in full.
  EngineStats stats() const;

  /// Since the engine was made, if EngineOptions::profile is set. A Listener may ask too.
  std::vector<OperationTime> profile() const;

  /// Starts a request. One that is invalid or too long throws here, before any work.
  Generation submit(const Request& request, Listener listener = {}) {
    return submit(prepare(request), std::move(listener));
  }

  /// Does the checking and compiling of `submit` once, for any number of replies.
  PreparedRequest prepare(Request request) const;

  /// Starts one reply to a request that this engine prepared. If the request has a seed, choice 0
  /// uses it, and each other choice uses a seed derived from it.
  Generation submit(const PreparedRequest& request, Listener listener = {}, int choice = 0);

  /// Runs a request to its end.
  Reply generate(const Request& request) { return submit(request).wait(); }

  /// Reads `tokens`, and gives `receive` the logits that predict each one from index `first` on, in
  /// order, from the engine's thread. `first` is at least 1. Returns when all have been given.
  void logits(std::span<const Token> tokens, int first,
              const std::function<void(std::span<const float>)>& receive);

  struct Parts;

 private:
  friend Parts& parts_of(Engine& engine);  // Only the library defines it.

  std::unique_ptr<Parts> parts_;
};

/// Throws what Engine::submit would, as far as that is known before the weights are loaded.
void validate(const Request& request, const Model& model, const EngineOptions& options);

/// The library's version, such as "0.1.0".
const char* version();

}  // namespace weir
