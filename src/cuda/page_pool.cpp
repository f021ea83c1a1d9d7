#include "cuda/page_pool.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::cuda {

PagePool::~PagePool() {
  for (const driver::Physical memory : spare_) gpu_.api().release(memory);
}

void PagePool::claim(std::size_t bytes) {
  for (std::size_t left = round_up(bytes, gpu_.granule()); left > 0; left -= gpu_.granule()) {
    spare_.push_back(gpu_.create_granule(left));
  }
  claimed_ = spare_.size() + mapped_.size();
}

std::size_t PagePool::available_bytes() const {
  const std::size_t free = gpu_.free_memory();
  return spare_.size() * gpu_.granule() + free - std::min(free, driver_headroom);
}

void PagePool::map(std::byte* address) {
  if (spare_.empty()) spare_.push_back(gpu_.create_granule(gpu_.granule()));
  gpu_.map_granule(address, spare_.back());
  mapped_[address] = spare_.back();
  spare_.pop_back();
}

void PagePool::unmap(std::byte* first, std::size_t bytes) noexcept {
  const auto end = mapped_.lower_bound(first + bytes);
  for (auto it = mapped_.lower_bound(first); it != end; it = mapped_.erase(it)) {
    gpu_.api().unmap(it->first, gpu_.granule());
    if (spare_.size() + mapped_.size() <= claimed_) {
      spare_.push_back(it->second);
    } else {
      gpu_.api().release(it->second);
    }
  }
}

}  // namespace weir::cuda
