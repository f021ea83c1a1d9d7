#include "engine/cache/memory.h"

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

Memory::Memory(model::Decoder& decoder, std::uint64_t limit)
    : pages(decoder.pages(), decoder.capacity().pages),
      slots(decoder.slots(), decoder.capacity().slots),
      device_(decoder.device()),
      limit_(limit) {}

int Memory::take(Pool& pool) {
  Pool& other = &pool == &pages ? slots : pages;
  while (pool.warm_.empty() && touched_bytes() + pool.unit() > limit_ && !other.warm_.empty()) {
    other.cold_.push_back(pop(other.warm_));
    device_.discard(other[other.cold_.back()], other.unit());
  }
  int number = static_cast<int>(pool.holds_.size());
  if (!pool.warm_.empty()) {
    number = pop(pool.warm_);
  } else if (!pool.cold_.empty()) {
    number = pop(pool.cold_);
  } else if (number < pool.size_ || pool.unit() == 0) {
    pool.holds_.emplace_back();
  } else {
    throw std::logic_error("more pages or slots are in use than were planned");
  }
  pool.hold(number, Holder::request);
  return number;
}

}  // namespace weir::engine
