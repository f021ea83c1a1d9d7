#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace weir::cpu {

/// A lock on a pool for one job, which gives the pool's callers equal time.
///
/// A decode step is hundreds of short jobs, and a prompt or a load is a few long ones, so to
/// alternate job by job would starve the step. A caller keeps the pool for a slice of time instead,
/// unless it falls silent.
class Turns {
 public:
  void lock();
  void unlock();

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;  ///< Guards all the rest.
  std::condition_variable wake_;
  std::deque<std::thread::id> line_;
  std::thread::id holder_;
  bool is_busy_ = false;
  Clock::time_point job_began_, job_ended_, turn_ends_;
};

}  // namespace weir::cpu
