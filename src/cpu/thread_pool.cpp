#include "cpu/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "cpu/processor.h"

namespace weir::cpu {
namespace {

/// Spins until `done`, or for about `patience`. It yields now and then, in case the thread that it
/// is waiting for needs this core.
template <class Done>
bool spin_until(const Done& done, std::chrono::microseconds patience) {
  using Clock = std::chrono::steady_clock;
  for (const auto deadline = Clock::now() + patience; Clock::now() < deadline;) {
    for (int turn = 0; turn < 512; ++turn) {
      if (done()) return true;
      relax();
    }
    std::this_thread::yield();
  }
  return false;
}

// Longer than the gap between two decode steps, and too short to see in an idle process.
constexpr std::chrono::microseconds patience{2000};

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::resources, "cannot start ", threads, " threads: ", error.what(),
         "; lower --threads");
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++epoch_;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_job(Job job, int count, bool spread) {
  const FlushDenormals mode;
  if (!spread || count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) job.call(job.context, index, 0);
    return;
  }
  job_ = job;
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(std::int64_t{count} * thread / size(), std::memory_order_relaxed);
    shares_[thread].end = std::int64_t{count} * (thread + 1) / size();
  }
  door_.store(open, std::memory_order_release);
  ++epoch_;
  epoch_.notify_all();

  take_tasks(0);

  door_ &= ~open;
  while (!spin_until([&] { return door_.load(std::memory_order_acquire) == 0; }, patience)) {
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index >= share.end) break;
      try {
        job_.call(job_.context, index, thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
    }
  }
}

std::uint32_t ThreadPool::await_job(std::uint32_t last) {
  if (!spin_until([&] { return epoch_.load(std::memory_order_relaxed) != last; }, patience)) {
    epoch_.wait(last);
  }
  return epoch_;
}

void ThreadPool::work(int thread) {
  const FlushDenormals mode;
  for (std::uint32_t epoch = await_job(0); !stopping_; epoch = await_job(epoch)) {
    std::uint32_t door = door_;
    while ((door & open) && !door_.compare_exchange_weak(door, door + 1)) {
    }
    if (!(door & open)) continue;
    take_tasks(thread);
    --door_;
  }
}

}  // namespace weir::cpu
