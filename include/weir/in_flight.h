// Work that an engine does by reading prompts: a decision, some embeddings or a ranking.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <utility>

namespace weir {

/// As a Listener: one of the two is called once, from the engine's thread. Either may be empty.
template <class Result>
struct ResultListener {
  std::function<void(const Result&)> on_result;
  std::function<void(std::exception_ptr)> on_failure;
};

/// Copies share the work, and dropping them leaves it running.
template <class Result>
class InFlight {
 public:
  struct State {
    virtual ~State() = default;
    virtual void cancel() noexcept = 0;
    virtual Result wait() const = 0;
  };

  explicit InFlight(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Ends it within a step. Safe in a signal handler.
  void cancel() const noexcept { state_->cancel(); }

  /// Waits for the end, and rethrows a failure. Not for use inside a listener.
  Result wait() const { return state_->wait(); }

 private:
  std::shared_ptr<State> state_;
};

}  // namespace weir
