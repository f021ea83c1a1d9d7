#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>

#include "engine/cache/disk.h"

namespace weir::engine {

/// One prefix on its way from the cache folder. A thread of its own reads and checks the blocks,
/// and between steps the scheduler's thread stores them. A Disk serves one at a time.
class Restore {
 public:
  using Clock = std::chrono::steady_clock;

  /// As Disk::load.
  Restore(Disk& disk, Prefix prefix, int beyond, std::size_t page_bytes);
  ~Restore();  ///< It waits for at most one block.

  /// Stores blocks as they come, for about this long. At the end, gives what Disk::load does.
  std::optional<int> advance(
      std::chrono::duration<double> patience,
      const std::function<void(int page, std::span<const std::byte>)>& store);

 private:
  bool offer(int page, std::span<const std::byte> bytes);

  const std::string salt_;
  const std::vector<Token> prefix_;
  const std::size_t page_bytes_;
  std::mutex mutex_;  ///< Guards the next four.
  int page_ = 0;
  std::span<const std::byte> offered_;
  bool ended_ = false;
  bool abandoned_ = false;
  std::condition_variable changed_;
  std::future<int> tokens_;  ///< Last, as it waits for the thread when it goes.
};

}  // namespace weir::engine
