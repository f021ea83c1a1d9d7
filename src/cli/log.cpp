#include "cli/log.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <utility>

#include "base/format.h"
#include "cli/console.h"

namespace weir::cli {

struct Log::Backlog {
  static constexpr std::size_t max_lines = 2048;

  void count_dropped() {
    if (dropped == 0) return;
    lines.push_back(concat("the log lost ", std::exchange(dropped, 0),
                           " lines, since they were not being read"));
  }

  void run() {
    std::unique_lock lock(mutex);
    for (;; changed.notify_all()) {
      changed.wait(lock, [&] { return is_closed || !lines.empty(); });
      if (lines.empty()) return;
      const std::string line = std::move(lines.front());
      lock.unlock();
      notice(line);
      lock.lock();
      lines.pop_front();
      count_dropped();
    }
  }

  std::mutex mutex;               ///< Guards the next three.
  std::deque<std::string> lines;  ///< The first stays until it has been written.
  std::uint64_t dropped = 0;
  bool is_closed = false;
  std::condition_variable changed;
};

Log::Log() : backlog_(std::make_shared<Backlog>()), writer_(&Backlog::run, backlog_) {}

Log::~Log() {
  std::unique_lock lock(backlog_->mutex);
  backlog_->is_closed = true;
  backlog_->changed.notify_all();
  const bool is_written = backlog_->changed.wait_for(lock, std::chrono::seconds(2),
                                                     [&] { return backlog_->lines.empty(); });
  lock.unlock();
  is_written ? writer_.join() : writer_.detach();
}

void Log::write(std::string_view line) {
  const std::lock_guard lock(backlog_->mutex);
  if (backlog_->lines.size() >= Backlog::max_lines) {
    ++backlog_->dropped;
    return;
  }
  backlog_->lines.emplace_back(line);
  backlog_->changed.notify_all();
}

}  // namespace weir::cli
