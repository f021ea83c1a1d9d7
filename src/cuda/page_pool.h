#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "cuda/gpu.h"

namespace weir::cuda {

/// Left free for the driver's own needs, such as graphs.
constexpr std::size_t driver_headroom = 256 << 20;

/// Granules of the GPU's memory, which can be mapped at any reserved address. Those that were
/// claimed stay with the process between uses. Any others come from the driver, and go back to it.
class PagePool {
 public:
  explicit PagePool(Gpu& gpu) : gpu_(gpu) {}
  ~PagePool();
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  /// Takes this much more from the driver, for good.
  void claim(std::size_t bytes);
  bool is_claimed() const { return claimed_ > 0; }

  /// What `map` could give, and still leave the driver its headroom.
  std::size_t available_bytes() const;
  bool has_room_for(std::size_t granules) const {
    return spare_.size() >= granules || available_bytes() >= granules * gpu_.granule();
  }

  /// Whole granules. If it fails, none is mapped.
  void map(std::byte* first, std::size_t bytes);
  /// Likewise, as one new piece from the driver, which can only be unmapped whole.
  void map_slab(std::byte* first, std::size_t bytes);
  /// Whatever is mapped among these bytes. The GPU must have finished with it.
  void unmap(std::byte* first, std::size_t bytes) noexcept;

 private:
  struct Mapping {
    driver::Physical memory;
    std::size_t bytes;
  };

  Gpu& gpu_;
  std::size_t claimed_ = 0;  ///< Granules.
  std::vector<driver::Physical> spare_;
  std::map<std::byte*, Mapping> mapped_;
};

}  // namespace weir::cuda
