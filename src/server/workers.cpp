#include "server/workers.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "os/system.h"

namespace weir::server {

// Where address space is limited, the plan leaves room for only a few stacks.
Workers::Workers()
    : max_threads_(system::address_space() ? 6 : 256),
      free_turns_(std::max(system::usable_cores() / 4, 1)) {}

void Workers::run(std::function<void()> work) {
  using namespace std::chrono_literals;
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  if (busy_ + work_.size() >= alive_ && alive_ < max_threads_) {
    threads_.remove_if([](auto& each) { return each.wait_for(0s) == std::future_status::ready; });
    try {
      threads_.push_back(std::async(std::launch::async, &Workers::serve, this));
      ++alive_;
    } catch (const std::system_error&) {
      if (alive_ == 0) throw;  // Otherwise one of those will come to it.
    }
  }
  work_.push_back(std::move(work));
  wake_.notify_one();
}

void Workers::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const auto threads = std::exchange(threads_, {});
  const auto dropped = std::exchange(work_, {});
  wake_.notify_all();
  lock.unlock();
}

void Workers::serve() {
  constexpr std::chrono::seconds linger(2);
  std::unique_lock lock(mutex_);
  while (wake_.wait_for(lock, linger, [&] { return stopping_ || !work_.empty(); }) && !stopping_) {
    std::function<void()> work = std::move(work_.front());
    work_.pop_front();
    ++busy_;
    lock.unlock();
    std::exchange(work, nullptr)();
    lock.lock();
    --busy_;
  }
  --alive_;
}

void Workers::await_turn() {
  std::unique_lock lock(mutex_);
  if (free_turns_ > 0) {
    --free_turns_;
    return;
  }
  const std::future<void> turn = line_.emplace_back().get_future();
  lock.unlock();
  turn.wait();
}

void Workers::end_turn() {
  const std::lock_guard lock(mutex_);
  if (line_.empty()) {
    ++free_turns_;
    return;
  }
  line_.front().set_value();
  line_.pop_front();
}

}  // namespace weir::server
