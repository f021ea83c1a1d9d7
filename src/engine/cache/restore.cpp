#include "engine/cache/restore.h"

#include <utility>

namespace weir::engine {

Restore::Restore(Disk& disk, Prefix prefix, int beyond, std::size_t page_bytes)
    : salt_(prefix.salt),
      prefix_(prefix.tokens.begin(), prefix.tokens.end()),
      page_bytes_(page_bytes),
      tokens_(std::async(std::launch::async, [this, &disk, beyond] {
        // However it ends.
        const std::shared_ptr<void> at_end(nullptr, [this](void*) {
          const std::lock_guard lock(mutex_);
          ended_ = true;
          changed_.notify_all();
        });
        return disk.load({salt_, prefix_}, beyond, std::bind_front(&Restore::offer, this));
      })) {}

Restore::~Restore() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  changed_.notify_all();
}

bool Restore::offer(int page, std::span<const std::byte> bytes) {
  std::unique_lock lock(mutex_);
  page_ = page;
  offered_ = bytes;
  changed_.notify_all();
  changed_.wait(lock, [&] { return offered_.empty() || abandoned_; });
  return !abandoned_;
}

std::optional<int> Restore::advance(
    std::chrono::duration<double> patience,
    const std::function<void(int, std::span<const std::byte>)>& store) {
  const auto deadline = Clock::now() + patience;
  std::unique_lock lock(mutex_);
  while (changed_.wait_until(lock, deadline, [&] { return ended_ || !offered_.empty(); }) &&
         !ended_) {
    store(page_, offered_);
    // A state is the last block. The sequence's slot now holds it, so the sequence must hear at
    // once.
    const bool was_state = std::exchange(offered_, {}).size() > page_bytes_;
    changed_.notify_all();
    if (was_state) changed_.wait(lock, [&] { return ended_; });
    if (Clock::now() >= deadline) break;
  }
  return ended_ ? std::optional(tokens_.get()) : std::nullopt;
}

}  // namespace weir::engine
