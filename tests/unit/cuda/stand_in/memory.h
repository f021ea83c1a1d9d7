// Device addresses. Each names a region and an offset, above anything that the host can follow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)

namespace weir::stand_in {

constexpr int granule_shift = 16;
constexpr int region_shift = 40;
constexpr std::uintptr_t first_region = 1 << 14;
constexpr std::uintptr_t region_count = 1 << 13;

struct Region {
  std::byte* host = nullptr;
  std::size_t bytes = 0;
  /// In reserved address space, each granule's state. Empty in an allocation.
  enum State : std::uint8_t { absent, mapped, accessible };
  std::vector<State> granules;
};

extern Region regions[region_count];

inline std::size_t offset_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) & ((std::uintptr_t{1} << region_shift) - 1);
}

/// Null unless these bytes are within one region.
inline Region* region_of(const void* address, std::size_t bytes) {
  const std::uintptr_t index =
      (reinterpret_cast<std::uintptr_t>(address) >> region_shift) - first_region;
  const bool inside = index < region_count && offset_of(address) + bytes <= regions[index].bytes;
  return inside ? &regions[index] : nullptr;
}

/// Where these bytes are on the host, or null unless the device may use all of them.
inline std::byte* translate(const void* address, std::size_t bytes) {
  const Region* region = region_of(address, bytes);
  if (!region) return nullptr;
  const std::size_t offset = offset_of(address);
  if (!region->granules.empty()) {
    for (auto i = offset >> granule_shift; i << granule_shift < offset + bytes; ++i) {
      if (region->granules[i] != Region::accessible) return nullptr;
    }
  }
  return region->host + offset;
}

}  // namespace weir::stand_in

#pragma GCC visibility pop
