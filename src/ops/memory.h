// Views of device memory. The host may do arithmetic on these addresses, but never follow them.
#pragma once

#include <cstddef>
#include <memory>

namespace weir::ops {

/// Owns an array in a device's memory.
template <class T>
struct Array {
  std::shared_ptr<T> owner;
  std::size_t size = 0;

  T* data() const { return owner.get(); }
};

/// Activations: one contiguous row of `width` values for each of `count` tokens.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  float* operator[](int row) const { return data + static_cast<std::size_t>(row) * width; }
};

/// One layer's share of each numbered KV page or state slot. The layout inside is the device's.
struct Store {
  std::byte* base = nullptr;
  std::size_t stride = 0;

  std::byte* operator[](int index) const { return base + stride * index; }
};

}  // namespace weir::ops
