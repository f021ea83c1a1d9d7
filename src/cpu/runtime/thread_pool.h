#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/runtime/topology.h"
#include "cpu/runtime/turns.h"

namespace weir::cpu {

/// What a pool is told of a job.
struct JobHints {
  bool spread = true;       ///< Otherwise it all runs on the caller, as suits a microsecond's work.
  std::uint64_t bytes = 0;  ///< That it moves to or from memory, for a trace.
};

/// A pool's jobs, from which its work on a larger machine can be replayed.
struct JobTrace {
  struct Job {
    JobHints hints;
    double gap;                 ///< The caller's own seconds since the last job.
    std::vector<double> tasks;  ///< Seconds.
  };

  std::vector<Job> jobs;
  std::chrono::steady_clock::time_point last = std::chrono::steady_clock::now();
};

/// Runs numbered tasks on the calling thread and on its workers.
///
/// Each thread begins with its own contiguous share, which keeps a stream of weights sequential,
/// and then takes from the far end of a few others'. A job ends when its tasks do, so it never
/// waits for a worker that was asleep or descheduled and took none. Workers spin briefly between
/// jobs, then sleep.
///
/// No word is written by every thread: each watches its own share, and counts its own tasks.
///
/// Tasks run with denormals flushed to zero, whatever the caller's own mode. Several callers take
/// turns, and each is thread 0 of its own jobs.
class ThreadPool {
 public:
  /// With a trace, it starts no workers, and the caller does each one's share in turn.
  explicit ThreadPool(Topology topology, JobTrace* trace = nullptr);
  explicit ThreadPool(int threads) : ThreadPool(Topology(threads)) {}
  ~ThreadPool();

  /// A new pool, or if it `is_shared`, the one of that size which all such callers have.
  static std::shared_ptr<ThreadPool> make(int threads, bool is_shared = false);

  int size() const { return topology_.threads(); }
  const Topology& topology() const { return topology_; }

  /// Calls task(index, thread) for each index below `count`. Rethrows the first exception.
  template <class Task>
  void run(int count, const Task& task, JobHints hints = {}) {
    const auto call = [](const void* context, int index, int thread) {
      (*static_cast<const Task*>(context))(index, thread);
    };
    run_job({call, &task}, count, hints);
  }

  /// How often a thread has written to another's share, to take a task or in vain.
  std::uint64_t steals() const;

 private:
  struct Job {
    void (*call)(const void* context, int index, int thread);
    const void* context;
  };

  struct Seat {
    /// Its next task in the low half, and the end of its tasks in the high. Whoever claims a task
    /// here may read `job_`, which cannot change until that task is counted.
    alignas(128) std::atomic<std::uint64_t> share = 0;
    alignas(128) std::atomic<std::uint64_t> done = 0;
    std::atomic<std::uint64_t> steals = 0;
  };

  void run_job(Job job, int count, JobHints hints);
  void trace_job(Job job, int count, JobHints hints);
  void take_tasks(int thread);
  void take_share(int thread, int owner);
  bool is_finished() const;
  void work(int thread);
  void ring();
  void stop();

  const Topology topology_;
  JobTrace* const trace_;
  std::vector<Seat> seats_;
  std::atomic<bool> stopping_ = false;
  alignas(128) Job job_{};
  alignas(128) std::uint64_t issued_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<std::uint32_t> bell_ = 0;
  Turns turns_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace weir::cpu
