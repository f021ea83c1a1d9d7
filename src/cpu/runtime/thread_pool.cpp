#include "cpu/runtime/thread_pool.h"

#include <chrono>
#include <map>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "cpu/runtime/processor.h"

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

constexpr std::uint64_t one_end = std::uint64_t{1} << 32;

int next_of(std::uint64_t share) { return static_cast<std::int32_t>(share); }
int end_of(std::uint64_t share) { return static_cast<std::int32_t>(share >> 32); }
bool has_tasks(std::uint64_t share) { return next_of(share) < end_of(share); }

/// For a count that only one thread changes.
void add_to(std::atomic<std::uint64_t>& count, std::uint64_t more) {
  count.store(count.load(std::memory_order_relaxed) + more, std::memory_order_release);
}

}  // namespace

ThreadPool::ThreadPool(Topology topology, JobTrace* trace)
    : topology_(std::move(topology)), trace_(trace), seats_(size()) {
  try {
    for (int thread = 1; !trace_ && thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::resources, "cannot start ", size(), " threads: ", error.what(),
         "; lower --threads");
  }
}

ThreadPool::~ThreadPool() { stop(); }

std::shared_ptr<ThreadPool> ThreadPool::make(int threads, bool is_shared) {
  if (!is_shared) return std::make_shared<ThreadPool>(threads);
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<ThreadPool>> pools;
  const std::lock_guard lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[threads].lock();
  if (!pool) pools[threads] = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

std::uint64_t ThreadPool::steals() const {
  std::uint64_t all = 0;
  for (const Seat& seat : seats_) all += seat.steals;
  return all;
}

void ThreadPool::ring() {
  ++bell_;
  bell_.notify_all();
}

void ThreadPool::stop() {
  stopping_ = true;
  ring();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_job(Job job, int count, JobHints hints) {
  if (count == 0) return;
  const FlushDenormals mode;
  hints.spread &= count > 1 && size() > 1;
  if (trace_) return trace_job(job, count, hints);
  if (!hints.spread) {
    for (int index = 0; index < count; ++index) job.call(job.context, index, 0);
    return;
  }
  const std::lock_guard turn(turns_);
  job_ = job;
  issued_ += count;
  for (int thread = size() - 1, end = count; thread >= 0; --thread) {
    const int first = topology_.first_of(count, thread);
    if (first < end) seats_[thread].share.store(end * one_end + first, std::memory_order_release);
    end = first;
  }
  // A worker that is just now falling asleep misses this job, and others take its share.
  if (sleepers_ > 0) ring();

  take_tasks(0);
  int owner = 0;
  const auto help = [&] {
    if (is_finished()) return true;
    take_share(0, owner = (owner + 1) % size());
    return false;
  };
  while (!spin_until(help, patience)) {
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::trace_job(Job job, int count, JobHints hints) {
  const auto lap = [&] {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(trace_->last, now)).count();
  };
  JobTrace::Job traced{hints, lap(), std::vector<double>(count)};
  lap();
  for (int index = 0, thread = 0; index < count; ++index) {
    while (hints.spread && index >= topology_.first_of(count, thread + 1)) ++thread;
    job.call(job.context, index, thread);
    traced.tasks[index] = lap();
  }
  trace_->jobs.push_back(std::move(traced));
  lap();
}

bool ThreadPool::is_finished() const {
  std::uint64_t done = 0;
  for (const Seat& seat : seats_) done += seat.done.load(std::memory_order_acquire);
  return done == issued_;
}

/// Its own share, then those 1, 2, 4 and so on threads away: the near first, and only a few.
void ThreadPool::take_tasks(int thread) {
  take_share(thread, thread);
  for (int distance = 1; distance < size(); distance *= 2) {
    take_share(thread, (thread + distance) % size());
  }
}

void ThreadPool::take_share(int thread, int owner) {
  std::atomic<std::uint64_t>& share = seats_[owner].share;
  const bool steals = owner != thread;
  int done = 0;
  for (; has_tasks(share.load(std::memory_order_relaxed)); ++done) {
    if (steals) add_to(seats_[thread].steals, 1);
    const std::uint64_t before = share.fetch_add(steals ? -one_end : 1, std::memory_order_acquire);
    if (!has_tasks(before)) break;
    try {
      job_.call(job_.context, steals ? end_of(before) - 1 : next_of(before), thread);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (done > 0) add_to(seats_[thread].done, done);
}

void ThreadPool::work(int thread) {
  const FlushDenormals mode;
  system::confine_thread(topology_.cpus[thread]);
  const auto is_wanted = [&] { return has_tasks(seats_[thread].share) || stopping_; };
  while (!stopping_) {
    if (spin_until(is_wanted, patience)) {
      take_tasks(thread);
      continue;
    }
    const std::uint32_t bell = bell_;
    ++sleepers_;
    if (!is_wanted()) bell_.wait(bell);
    --sleepers_;
  }
}

}  // namespace weir::cpu
