#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace weir::cpu {

/// Runs numbered tasks on the calling thread and on its workers.
///
/// Each thread begins with its own contiguous share, which keeps a stream of weights sequential,
/// and then takes what is left of the others'. A job ends when its tasks do, so it never waits for
/// a worker that was asleep or descheduled and took none. Workers spin briefly between jobs, then
/// sleep.
///
/// Tasks run with denormals flushed to zero, whatever the caller's own mode.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls task(index, thread) for each index below `count`. Rethrows the first exception.
  /// Unless `spread`, all of it runs on the caller: that is quicker for a microsecond's work.
  template <class Task>
  void run(int count, const Task& task, bool spread = true) {
    const auto call = [](const void* context, int index, int thread) {
      (*static_cast<const Task*>(context))(index, thread);
    };
    run_job({call, &task}, count, spread);
  }

 private:
  struct Job {
    void (*call)(const void* context, int index, int thread);
    const void* context;
  };

  struct alignas(128) Share {
    std::atomic<int> next;
    int end;
  };

  void run_job(Job job, int count, bool spread);
  void take_tasks(int thread);
  std::uint32_t await_job(std::uint32_t last);
  void work(int thread);
  void stop();

  static constexpr std::uint32_t open = 1U << 31;

  Job job_{};
  std::vector<Share> shares_;
  alignas(128) std::atomic<std::uint32_t> epoch_ = 0;  ///< Counts jobs.
  std::atomic<std::uint32_t> door_ =
      0;  ///< Workers inside the job, plus `open` while they may enter.
  std::atomic<bool> stopping_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace weir::cpu
