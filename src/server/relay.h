#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "server/exchange.h"
#include "server/protocols/protocol.h"

namespace weir::server {

/// Runs a task's choices on the engine, and carries their replies to the client. The engine's
/// thread only counts and posts; all else happens on the I/O thread, or off it where it is slow.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(Service& service, std::shared_ptr<Exchange> exchange, Task task);

  void start();
  void keep_alive();
  /// Frees the engine of every choice.
  void cancel();

 private:
  class Follower;

  // Off the I/O thread.
  void submit();
  bool fits(const Request& request);
  void answer_whole();

  // These run work on the I/O thread and off it. What it throws fails the request.
  template <class Step>
  void post(Step step);
  void offload(void (Relay::*work)());
  void post_failure(const std::exception_ptr& failure);

  void adopt(const Generation& generation);
  void open_stream();
  void take_delta(int choice, const Delta& delta);
  void take_outcome(int choice, Outcome outcome);
  void fail(const ApiError& error);
  void note_totals();

  Service& service_;
  const std::shared_ptr<Exchange> exchange_;
  const Task task_;
  std::vector<Generation> generations_;
  std::vector<Outcome> outcomes_;
  int unfinished_;
  bool stream_open_ = false;
};

}  // namespace weir::server
