#include "engine/cache/memory.h"

#include <algorithm>
#include <stdexcept>

namespace weir::engine {
namespace {

int pop(std::vector<int>& numbers) {
  const int last = numbers.back();
  numbers.pop_back();
  return last;
}

}  // namespace

void Pool::hold(int number, Holder holder) {
  if (holds_[number][index(holder)]++ == 0) ++held_[index(holder)];
}

void Pool::drop(int number, Holder holder) {
  if (--holds_[number][index(holder)] == 0) --held_[index(holder)];
  if (holds_[number] == Holds{}) warm_.push_back(number);
}

Memory::Memory(model::Decoder& decoder, std::uint64_t limit, std::uint64_t spill)
    : pages(decoder.pages(), decoder.capacity().pages),
      slots(decoder.slots(), decoder.capacity().slots),
      device_(decoder.device()),
      limit_(limit),
      spill_(spill) {}

std::uint64_t Memory::excess(std::uint64_t more) const {
  const std::uint64_t snapshots = slots.used_bytes() - slots.bytes(Holder::request);
  const std::uint64_t needed = used_bytes() + more - std::min(snapshots, spill_);
  return needed - std::min(needed, limit_);
}

bool Memory::within_limits() const {
  return touched_bytes() <= limit_ + spill_ && pages.touched_bytes() <= limit_;
}

int Memory::take(Pool& pool) {
  Pool& other = &pool == &pages ? slots : pages;
  const auto is_crowded = [&] {
    if (pool.warm_.empty() && touched_bytes() + pool.unit() > limit_ + spill_) return true;
    // Free pages cannot move to the host, so they must not keep a request's state there.
    return &pool == &slots &&
           pages.touched_bytes() + slots.bytes(Holder::request) + slots.unit() > limit_;
  };
  while (!other.warm_.empty() && is_crowded()) {
    other.cold_.push_back(pop(other.warm_));
    device_.discard(other[other.cold_.back()], other.unit());
  }
  int number = static_cast<int>(pool.holds_.size());
  if (!pool.warm_.empty()) {
    number = pop(pool.warm_);
  } else if (!pool.cold_.empty()) {
    number = pop(pool.cold_);
  } else if (number < pool.size_ || pool.unit() == 0) {
    device_.commit(pool[number], pool.unit());
    pool.holds_.emplace_back();
  } else {
    throw std::logic_error("more pages or slots are in use than were planned");
  }
  pool.hold(number, Holder::request);
  return number;
}

}  // namespace weir::engine
