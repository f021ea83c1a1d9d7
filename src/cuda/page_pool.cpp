#include "cuda/page_pool.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::cuda {

PagePool::~PagePool() {
  for (const driver::Physical memory : spare_) gpu_.api().release(memory);
}

void PagePool::claim(std::size_t bytes) {
  for (std::size_t left = round_up(bytes, gpu_.granule()); left > 0; left -= gpu_.granule()) {
    spare_.push_back(gpu_.create(gpu_.granule(), left));
  }
  claimed_ = spare_.size() + mapped_.size();
}

std::size_t PagePool::available_bytes() const {
  const std::size_t free = gpu_.free_memory();
  return spare_.size() * gpu_.granule() + free - std::min(free, driver_headroom);
}

void PagePool::map(std::byte* first, std::size_t bytes) try {
  const std::size_t granule = gpu_.granule();
  for (std::size_t at = 0; at < bytes; at += granule) {
    if (spare_.empty()) spare_.push_back(gpu_.create(granule, bytes - at));
    gpu_.map(first + at, granule, spare_.back());
    mapped_[first + at] = {spare_.back(), granule};
    spare_.pop_back();
  }
  gpu_.grant_access(first, bytes);
} catch (...) {
  unmap(first, bytes);
  throw;
}

void PagePool::map_slab(std::byte* first, std::size_t bytes) try {
  const driver::Physical memory = gpu_.create(bytes, bytes);
  mapped_[first] = {memory, bytes};
  gpu_.map(first, bytes, memory);
  gpu_.grant_access(first, bytes);
} catch (...) {
  unmap(first, bytes);
  throw;
}

void PagePool::unmap(std::byte* first, std::size_t bytes) noexcept {
  const auto end = mapped_.lower_bound(first + bytes);
  for (auto it = mapped_.lower_bound(first); it != end; it = mapped_.erase(it)) {
    const Mapping& mapping = it->second;
    gpu_.api().unmap(it->first, mapping.bytes);
    if (mapping.bytes == gpu_.granule() && spare_.size() + mapped_.size() <= claimed_) {
      spare_.push_back(mapping.memory);
    } else {
      gpu_.api().release(mapping.memory);
    }
  }
}

}  // namespace weir::cuda
