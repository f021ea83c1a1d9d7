#include "cpu/runtime/arena.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/integers.h"
#include "cpu/formats/panel.h"
#include "os/system.h"

namespace weir::cpu {

class Arena::Reservation {
 public:
  Reservation(std::size_t size, int node)
      : memory_(system::reserve_pages(size, node)), holes_{{memory_.get(), size}} {}

  /// The first place that fits, or null.
  std::byte* take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto hole = std::ranges::find_if(holes_, [&](auto each) { return each.second >= bytes; });
    if (hole == holes_.end()) return nullptr;
    const auto [start, room] = *hole;
    if (room > bytes) holes_.emplace(start + bytes, room - bytes);
    holes_.erase(hole);
    if (start < unused_) std::fill(start, std::min(start + bytes, unused_), std::byte{0});
    unused_ = std::max(unused_, start + bytes);
    return start;
  }

  void give_back(std::byte* start, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto join_next = [&](auto hole) {
      const auto next = holes_.find(hole->first + hole->second);
      if (next == holes_.end()) return false;
      hole->second += next->second;
      holes_.erase(next);
      return true;
    };
    auto hole = holes_.emplace(start, bytes).first;
    join_next(hole);
    if (hole != holes_.begin()) {
      if (const auto before = std::prev(hole); join_next(before)) hole = before;
    }
    // The whole hole, for the pages that this allocation shared with its neighbours.
    system::discard_pages(hole->first, std::min(hole->first + hole->second, unused_) - hole->first);
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::mutex mutex_;
  std::map<std::byte*, std::size_t> holes_;
  std::byte* unused_ = memory_.get();  ///< From here on, nothing has ever been written.
};

std::shared_ptr<std::byte> Arena::allocate(std::size_t bytes) {
  bytes = round_up(std::max<std::size_t>(bytes, 1), line_bytes);
  constexpr std::size_t mib = 1 << 20;
  if (bytes >= 32 * mib) return system::reserve_pages(bytes, node_);
  std::erase_if(reservations_, [](const auto& each) { return each.expired(); });
  std::shared_ptr<Reservation> home;
  std::byte* memory = nullptr;
  for (auto each = reservations_.begin(); !memory && each != reservations_.end(); ++each) {
    home = each->lock();
    if (home) memory = home->take(bytes);
  }
  if (!memory) {
    const std::size_t grown = std::min(16 * mib * (reservations_.size() + 1), 1024 * mib);
    home = std::make_shared<Reservation>(round_up(std::max(grown, bytes), 2 * mib), node_);
    reservations_.push_back(home);
    memory = home->take(bytes);
  }
  return {memory, [home, bytes](std::byte* start) { home->give_back(start, bytes); }};
}

}  // namespace weir::cpu
