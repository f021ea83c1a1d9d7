#include "cuda/context.h"

#include <algorithm>

namespace weir::cuda {
namespace {

constexpr int min_own_granules = 8;  // Anything smaller goes in the heap.

std::size_t heap_limit(const Gpu& gpu) { return round_up(gpu.total_memory(), gpu.granule()); }

}  // namespace

Context::~Context() {
  if (!heap_) return;
  queue.drain();
  pool.unmap(heap_, heap_bytes_);
  gpu.api().unreserve(heap_, heap_limit(gpu));
}

void Context::claim(const ops::Claim& claim) {
  if (claim.weight_bytes > 0) grow_heap(claim.weight_bytes, true);
  pool.claim(claim.working_bytes);
  pager.claim(claim.paged_bytes);
}

std::shared_ptr<std::byte> Context::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  if (pool.is_claimed()) {
    return bytes < min_own_granules * gpu.granule() ? allocate_in_heap(bytes)
                                                    : allocate_granules(bytes);
  }
  std::byte* memory = nullptr;
  gpu.check_allocation(gpu.api().allocate(&memory, bytes), bytes);
  return {memory, [self = shared_from_this()](std::byte* address) {
            self->queue.drain();
            self->gpu.api().free(address);
          }};
}

std::shared_ptr<std::byte> Context::allocate_granules(std::size_t bytes) {
  bytes = round_up(bytes, gpu.granule());
  const auto free = [self = shared_from_this(), bytes](std::byte* base) {
    self->queue.drain();
    self->pool.unmap(base, bytes);
    self->gpu.api().unreserve(base, bytes);
  };
  std::shared_ptr<std::byte> memory(gpu.reserve(bytes), free);
  pool.map(memory.get(), bytes);
  return memory;
}

std::shared_ptr<std::byte> Context::reserve(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  return {pager.reserve(bytes),
          [self = shared_from_this()](std::byte* base) { self->pager.release(base); }};
}

std::shared_ptr<std::byte> Context::allocate_in_heap(std::size_t bytes) {
  bytes = round_up(bytes, alignment);
  auto gap = std::ranges::find_if(gaps_, [&](const auto& it) { return it.second >= bytes; });
  if (gap == gaps_.end()) {
    const auto last = gaps_.rbegin();
    const bool is_open = last != gaps_.rend() && last->first + last->second == heap_bytes_;
    grow_heap(bytes - (is_open ? last->second : 0), false);
    gap = std::prev(gaps_.end());
  }
  const std::size_t first = gap->first;
  if (gap->second > bytes) gaps_[first + bytes] = gap->second - bytes;
  gaps_.erase(gap);
  // What is queued may still read a freed part, but its next upload is queued behind that.
  return {heap_ + first,
          [self = shared_from_this(), first, bytes](std::byte*) { self->add_gap(first, bytes); }};
}

void Context::grow_heap(std::size_t bytes, bool as_slab) {
  bytes = round_up(bytes, gpu.granule());
  if (!heap_) heap_ = gpu.reserve(heap_limit(gpu));
  if (heap_bytes_ + bytes > heap_limit(gpu)) gpu.check_allocation(driver::out_of_memory, bytes);
  as_slab ? pool.map_slab(heap_ + heap_bytes_, bytes) : pool.map(heap_ + heap_bytes_, bytes);
  add_gap(std::exchange(heap_bytes_, heap_bytes_ + bytes), bytes);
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
    memory_ = context_.allocate(capacity_for(bytes));
    capacity_ = capacity_for(bytes);
  }
  return memory_.get();
}

}  // namespace weir::cuda
