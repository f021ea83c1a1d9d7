#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <mutex>

namespace weir::server {

/// Threads for what is too slow for the I/O thread. Each piece of work gets one, so none waits for
/// another to end. Heavy work must take turns instead, which leaves the engine its cores.
class Workers {
 public:
  Workers();
  ~Workers() { stop(); }

  /// From any thread. The work must not throw.
  void run(std::function<void()> work);

  /// Waits for the work that has begun. No more begins.
  void stop();

  /// For a worker. Turns come in the order in which they are asked for.
  void await_turn();
  void end_turn();

 private:
  void serve();

  const std::size_t max_threads_;
  std::mutex mutex_;  ///< Guards all the rest.
  std::deque<std::function<void()>> work_;
  std::list<std::future<void>> threads_;
  std::size_t alive_ = 0;
  std::size_t busy_ = 0;
  bool stopping_ = false;
  std::condition_variable wake_;
  int free_turns_;
  std::deque<std::promise<void>> line_;
};

}  // namespace weir::server
