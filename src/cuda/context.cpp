#include "cuda/context.h"

#include <algorithm>

namespace weir::cuda {
namespace {

constexpr int heap_step = 16;  // Granules, at least.

std::size_t heap_limit(const Gpu& gpu) { return round_up(gpu.total_memory(), gpu.granule()); }

}  // namespace

Context::~Context() {
  if (!heap_) return;
  queue.drain();
  for (std::size_t i = 1; i < heap_ends_.size(); ++i) {
    gpu.api().unmap(heap_ + heap_ends_[i - 1], heap_ends_[i] - heap_ends_[i - 1]);
  }
  gpu.api().unreserve(heap_, heap_limit(gpu));
}

std::shared_ptr<std::byte> Context::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  pager.make_room(bytes);
  std::byte* memory = nullptr;
  gpu.check_allocation(gpu.api().allocate(&memory, bytes), bytes);
  return {memory, [self = shared_from_this()](std::byte* address) {
            self->queue.drain();
            self->gpu.api().free(address);
          }};
}

std::shared_ptr<std::byte> Context::reserve(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  return {pager.reserve(bytes),
          [self = shared_from_this()](std::byte* base) { self->pager.release(base); }};
}

std::shared_ptr<std::byte> Context::allocate_weights(std::size_t bytes) {
  bytes = round_up(bytes, alignment);
  auto gap = std::ranges::find_if(gaps_, [&](const auto& it) { return it.second >= bytes; });
  if (gap == gaps_.end()) {
    grow_heap(bytes);
    gap = std::prev(gaps_.end());
  }
  const std::size_t first = gap->first;
  if (gap->second > bytes) gaps_[first + bytes] = gap->second - bytes;
  gaps_.erase(gap);
  // What is queued may still read a freed part, but its next upload is queued behind that.
  return {heap_ + first,
          [self = shared_from_this(), first, bytes](std::byte*) { self->add_gap(first, bytes); }};
}

void Context::grow_heap(std::size_t bytes) {
  if (!heap_) heap_ = gpu.reserve(heap_limit(gpu));
  const std::size_t end = heap_ends_.back();
  const std::size_t step = std::max(round_up(bytes, gpu.granule()), heap_step * gpu.granule());
  if (end + step > heap_limit(gpu)) gpu.check_allocation(driver::out_of_memory, step);
  pager.make_room(step);
  gpu.map(heap_ + end, step);
  heap_ends_.push_back(end + step);
  add_gap(end, step);
}

void Context::add_gap(std::size_t first, std::size_t bytes) {
  if (const auto next = gaps_.extract(first + bytes)) bytes += next.mapped();
  const auto after = gaps_.lower_bound(first);
  const auto before = after == gaps_.begin() ? gaps_.end() : std::prev(after);
  if (before != gaps_.end() && before->first + before->second == first) {
    before->second += bytes;
  } else {
    gaps_[first] = bytes;
  }
}

std::byte* Scratch::room(std::size_t bytes) {
  if (bytes > capacity_) {
    capacity_ = 0;
    memory_.reset();
    bytes += bytes / 8;  // Growing waits for the GPU, and gives every graph new arguments.
    memory_ = context_.allocate(bytes);
    capacity_ = bytes;
  }
  return memory_.get();
}

}  // namespace weir::cuda
