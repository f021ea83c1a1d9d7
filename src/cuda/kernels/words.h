#pragma once

#include <cstdint>

namespace weir::cuda {

constexpr int warp_size = 32;

using Word = std::uint32_t;
using Half = std::uint16_t;  ///< The bits of an f16.

/// What one instruction loads or stores.
template <class T, int N>
struct alignas(sizeof(T) * N) Vector {
  T values[N];

  constexpr T& operator[](int i) { return values[i]; }
  constexpr const T& operator[](int i) const { return values[i]; }
};

template <int N>
using Words = Vector<Word, N>;

template <int N>
using Floats = Vector<float, N>;

}  // namespace weir::cuda
