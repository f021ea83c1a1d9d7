// Small tools that all the kernels share.
#pragma once

#include <cmath>
#include <type_traits>

#include "cuda/kernels/ptx.h"
#include "ops/memory.h"

namespace weir::cuda::kernels {

constexpr float log2_e = 1.44269504F;

/// For a kernel that has nothing to do before its inputs are ready.
WEIR_DEVICE void await_inputs() {
  let_next_start();
  await_earlier();
}

WEIR_DEVICE int lane_index() { return thread_index() & (warp_size - 1); }
WEIR_DEVICE int warp_index() { return thread_index() >> 5; }

/// Lane 4g + t has the g and t of the tensor cores' layouts.
WEIR_DEVICE int lane_g() { return lane_index() >> 2; }
WEIR_DEVICE int lane_t() { return thread_index() & 3; }

/// A value that all of a warp's lanes have. Told so, the compiler keeps it once.
WEIR_DEVICE int uniform(int value) { return static_cast<int>(shuffle_word(value, 0)); }

template <class T>
WEIR_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WEIR_DEVICE T greater(T a, T b) {
  return b > a ? b : a;
}

template <class T>
WEIR_DEVICE const T* as(const void* memory) {
  return static_cast<const T*>(memory);
}

template <class T>
WEIR_DEVICE T* as(void* memory) {
  return static_cast<T*>(memory);
}

/// A thread block's shared memory, from this byte on, for a kernel whose launch gives the size.
WEIR_DEVICE std::byte* shared_bytes(int first = 0) { return &shared_memory<std::byte>() + first; }

WEIR_DEVICE float* row_of(const ops::Rows& rows, int row) {
  return rows.data + static_cast<std::size_t>(row) * rows.width;
}

WEIR_DEVICE std::byte* share_of(const ops::Store& store, int index) {
  return store.base + store.stride * index;
}

WEIR_DEVICE float fast_exp(float x) { return fast_exp2(x * log2_e); }
WEIR_DEVICE float sigmoid(float x) { return fast_inverse(1 + fast_exp(-x)); }
WEIR_DEVICE float silu(float x) { return x * sigmoid(x); }
WEIR_DEVICE Half to_f16(float x) { return static_cast<Half>(pack_f16(x, 0)); }

WEIR_DEVICE float from_bf16(Word pair, int which) {
  return from_bits(which == 0 ? pair << 16 : pair & 0xFFFF0000);
}

/// Bits that rank as the magnitudes do, with a NaN above every number.
WEIR_DEVICE Word magnitude(float x) { return bits_of(x) & 0x7FFFFFFF; }

/// The factor that takes a magnitude to `target`, or 0 for one that is next to nothing.
WEIR_DEVICE float stretch_to(float target, float largest) {
  return largest > 1e-30F ? target / largest : 0;
}

WEIR_DEVICE float shuffle(float x, int lane) { return from_bits(shuffle_word(bits_of(x), lane)); }

template <class T>
WEIR_DEVICE T shuffle_xor(T value, int mask) {
  if constexpr (std::is_same_v<T, float>) {
    return from_bits(shuffle_word_xor(bits_of(value), mask));
  } else if constexpr (sizeof(T) == 8) {
    const T high = shuffle_word_xor(static_cast<Word>(value >> 32), mask);
    return high << 32 | shuffle_word_xor(static_cast<Word>(value), mask);
  } else {
    return static_cast<T>(shuffle_word_xor(static_cast<Word>(value), mask));
  }
}

enum class Fold { sum, largest, least };

template <Fold How, class T>
WEIR_DEVICE T fold(T a, T b) {
  return How == Fold::sum ? a + b : How == Fold::largest ? greater(a, b) : lesser(a, b);
}

/// Over each run of lanes, all of which get the result.
template <Fold How, int Lanes = warp_size, class T>
WEIR_DEVICE T fold_lanes(T value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2)
    value = fold<How>(value, shuffle_xor(value, mask));
  return value;
}

/// Over the block, in a fixed order. `room` is in shared memory, and is free again on return.
template <Fold How, class T, int Warps>
WEIR_DEVICE T fold_block(T value, T (&room)[Warps]) {
  value = fold_lanes<How>(value);
  if (lane_index() == 0) room[warp_index()] = value;
  sync_block();
  value = fold_lanes<How, Warps>(room[lane_index() % Warps]);
  sync_block();
  return value;
}

/// The sum over this lane and those before it.
WEIR_DEVICE float running_sum(float value) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const float earlier = shuffle(value, greater(lane_index() - distance, 0));
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

/// One stage of a Hadamard transform, between the lanes that differ in `mask`.
WEIR_DEVICE float butterfly(float x, int mask) {
  const float other = shuffle_xor(x, mask);
  return fmaf(x, lane_index() & mask ? -1.F : 1.F, other);
}

// Products of f16 matrices in shared memory, 16 x 16 at a time. Their rows are padded by 16 bytes,
// so that any eight lie in different banks.

template <int Width>
WEIR_DEVICE Words<4> load_left(const Half (*a)[Width], int column) {
  return load_matrices<false>(&a[lane_index() % 16][column + lane_index() / 16 * 8]);
}

/// Two results side by side, as the left factor of the next product.
WEIR_DEVICE Words<4> as_left(const float (&first)[4], const float (&second)[4]) {
  return {{pack_f16(first[0], first[1]), pack_f16(first[2], first[3]),
           pack_f16(second[0], second[1]), pack_f16(second[2], second[3])}};
}

/// c[0], c[1] += a · B, where B is the 16 rows from `b` on, and the 16 columns from `column` on.
template <int Width>
WEIR_DEVICE void multiply(float (*c)[4], const Words<4>& a, const Half (*b)[Width], int column) {
  const Words<4> right = load_matrices<true>(&b[lane_index() % 16][column + lane_index() / 16 * 8]);
  mma_f16(c[0], a, right[0], right[1]);
  mma_f16(c[1], a, right[2], right[3]);
}

/// Likewise, with Bᵀ.
template <int Width>
WEIR_DEVICE void multiply_transposed(float (*c)[4], const Words<4>& a, const Half (*b)[Width],
                                     int column) {
  const int lane = lane_index();
  const Words<4> right = load_matrices<false>(&b[lane % 8 + lane / 16 * 8][column + (lane & 8)]);
  mma_f16(c[0], a, right[0], right[1]);
  mma_f16(c[1], a, right[2], right[3]);
}

}  // namespace weir::cuda::kernels
