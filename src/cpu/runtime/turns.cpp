#include "cpu/runtime/turns.h"

#include <algorithm>

namespace weir::cpu {
namespace {

constexpr std::chrono::milliseconds slice{20};
constexpr std::chrono::milliseconds silence{1};  // Longer than the gap between two steps.

}  // namespace

void Turns::lock() {
  const std::thread::id caller = std::this_thread::get_id();
  std::unique_lock lock(mutex_);
  if (holder_ != caller || (!line_.empty() && Clock::now() >= turn_ends_)) {
    line_.push_back(caller);
    const auto is_next = [&] {
      return line_.front() == caller && !is_busy_ &&
             Clock::now() >= std::min(turn_ends_, job_ended_ + silence);
    };
    while (!is_next()) wake_.wait_for(lock, silence);
    line_.pop_front();
    holder_ = caller;
    // A job that outlasted its slice is made up for.
    turn_ends_ = Clock::now() + std::max<Clock::duration>(slice, job_ended_ - job_began_);
  }
  is_busy_ = true;
  job_began_ = Clock::now();
}

void Turns::unlock() {
  const std::lock_guard lock(mutex_);
  is_busy_ = false;
  job_ended_ = Clock::now();
  if (!line_.empty() && job_ended_ >= turn_ends_) wake_.notify_all();
}

}  // namespace weir::cpu
