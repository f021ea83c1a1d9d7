#pragma once

#include <cstdint>

namespace weir::cuda {

constexpr int warp_size = 32;

using Word = std::uint32_t;
using Half = std::uint16_t;  ///< The bits of an f16.

/// An mbarrier of sm_90.
struct Barrier {
  std::uint64_t state;
};

constexpr int max_slots = 8;

struct RingBarriers {
  Barrier full[max_slots];
  Barrier empty[max_slots];
};

/// `wgmma` reads shared memory in lines of this size, from a multiple of 1,024 bytes on. A line's
/// pieces of 16 bytes have changed places, by an exclusive or with its number modulo 8.
constexpr int line_bytes = 128;

/// The warps of a kernel for `wgmma`: two warpgroups that multiply, and one that copies.
constexpr int multiplying_warps = 8;
constexpr int warpgroup_warps = multiplying_warps + 4;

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
