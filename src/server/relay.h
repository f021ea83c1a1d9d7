#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "server/exchange.h"
#include "server/protocols/protocol.h"

namespace weir::server {

/// Runs a task's choices or its errand on the engine, and carries the results to the client. The
/// engine's thread only counts and posts; all else happens on the I/O thread, or off it where it is
/// slow.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(Service& service, std::shared_ptr<Exchange> exchange, Task task, Lease engine,
        ModelMetrics& metrics);

  void start();
  void keep_alive();
  /// Stops the task's work in the engine.
  void cancel();

 private:
  // Off the I/O thread.
  void submit_choices();
  void submit_errand();
  Listener listener(int choice);

  // These run work on the I/O thread and off it. What it throws fails the request.
  template <class Step>
  void post(Step step);
  void offload(std::function<void()> work);
  void post_failure(const std::exception_ptr& failure);

  /// Makes the whole answer off the I/O thread, and sends it.
  void answer(std::function<std::string()> make);

  /// Some calls of the writer. Their events are sent in order, although long ones are written off
  /// the I/O thread.
  struct Events {
    std::function<void()> write;
    bool is_long = false;
    bool are_last = false;
  };
  void send(Events events);
  void write_next();
  void write(Events& events);
  void send_written();

  void adopt(std::function<void()> cancel_work);
  void open_stream();
  void take_delta(int choice, Delta delta);
  void take_reply(int choice, Reply reply);
  void take_outcome(Errand::Outcome outcome);
  void refuse_overflow(Error::Overflow counts);
  void fail(const ApiError& error);
  void note_totals();

  Service& service_;
  const std::shared_ptr<Exchange> exchange_;
  Task task_;
  const Lease engine_;
  ModelMetrics& metrics_;
  std::vector<std::atomic<bool>> has_enough_;  ///< By choice: its writer has ended it.
  std::vector<std::function<void()>> cancels_;
  std::vector<Reply> replies_;
  std::deque<Events> unwritten_;  ///< The first is being written.
  int unfinished_;
  bool stream_open_ = false;
  bool has_failed_ = false;
};

}  // namespace weir::server
