// NEON's products of bytes, as kernels/dots.h describes them.
#pragma once

#include "cpu/isa/neon/lanes.h"
#include "cpu/kernels/dots.h"

namespace weir::cpu::neon {

/// The instructions that every processor has. dotprod.h and i8mm.cpp have better ones.
struct Multiplier {
  static constexpr bool has_matrices = false;
  static constexpr int most_operations = 32;

  /// Adds to each lane the products of its four levels with one of the four quads of `inputs`.
  /// A pair of products is at most 2 · 128 · 127, which fits 16 bits.
  template <int Quad>
  [[gnu::always_inline]] static int32x4_t add_quad(int32x4_t sums, int8x16_t levels,
                                                   int8x16_t inputs) {
    const auto quad = vreinterpretq_s8_s32(vdupq_laneq_s32(vreinterpretq_s32_s8(inputs), Quad));
    const int16x8_t low = vmull_s8(vget_low_s8(levels), vget_low_s8(quad));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(levels, quad)));
  }
  static int32x4_t add_most(int32x4_t sums, int8x16_t x) { return add_quad<0>(sums, x, x); }
};

/// Both operands are signed here, so every kind is multiplied alike.
template <class L>
struct SignedDots {
  static constexpr int max_tokens = 4;

  [[gnu::always_inline]] static int32x4_t multiples(int32x4_t scales) { return scales; }
  [[gnu::always_inline]] void start(int32x4_t value) { sums = value; }

  /// Sixteen columns at a time. The matrix instruction takes tokens in pairs.
  template <int Quads, int Tokens, int Vectors, class Run>
  [[gnu::always_inline]] static void add_group(SignedDots (&dots)[Tokens][Vectors], const Run& run,
                                               int first, const std::int8_t* inputs,
                                               std::size_t stride) {
    constexpr int paired = L::has_matrices ? Tokens / 2 * 2 : 0;
    if constexpr (paired > 0) {
      WEIR_UNROLL(v, Vectors) {
        WEIR_UNROLL(t, paired / 2) transpose(dots[2 * t][v].sums, dots[2 * t + 1][v].sums);
      }
    }
    WEIR_UNROLL(step, Quads / 4) {
      WEIR_UNROLL(v, Vectors) {
        int32x4_t levels[4];
        WEIR_UNROLL(i, 4) levels[i] = run.levels(first + 4 * step + i, v);
        WEIR_UNROLL(t, Tokens) {
          const std::int8_t* codes = inputs + t * stride + 16 * step;
          if (t >= paired) dots[t][v].add_one(levels, vld1q_s8(codes));
          if constexpr (paired > 0) {
            if (t >= paired || t % 2 == 1) continue;
            add_two(dots[t][v].sums, dots[t + 1][v].sums, levels, codes, codes + stride);
          }
        }
      }
    }
    if constexpr (paired > 0) {
      WEIR_UNROLL(v, Vectors) {
        WEIR_UNROLL(t, paired / 2) transpose(dots[2 * t][v].sums, dots[2 * t + 1][v].sums);
      }
    }
  }

  [[gnu::always_inline]] int32x4_t total() const { return sums; }
  [[gnu::always_inline]] int32x4_t scale_into(int32x4_t totals, int32x4_t multiples) const {
    return totals + sums * multiples;
  }

  int32x4_t sums;

 private:
  [[gnu::always_inline]] static int8x16_t bytes(int32x4_t x) { return vreinterpretq_s8_s32(x); }

  [[gnu::always_inline]] void add_one(const int32x4_t (&levels)[4], int8x16_t inputs) {
    sums = L::template add_quad<0>(sums, bytes(levels[0]), inputs);
    sums = L::template add_quad<1>(sums, bytes(levels[1]), inputs);
    sums = L::template add_quad<2>(sums, bytes(levels[2]), inputs);
    sums = L::template add_quad<3>(sums, bytes(levels[3]), inputs);
  }

  /// `upper` is [token][2] for rows 0 and 1, and `lower` for rows 2 and 3. Zipping two quads gives
  /// eight columns of two rows, which is what the instruction wants.
  [[gnu::always_inline]] static void add_two(int32x4_t& upper, int32x4_t& lower,
                                             const int32x4_t (&levels)[4], const std::int8_t* first,
                                             const std::int8_t* second) {
    WEIR_UNROLL(half, 2) {
      const int8x16_t inputs = vcombine_s8(vld1_s8(first + 8 * half), vld1_s8(second + 8 * half));
      const int32x4_t left = levels[2 * half];
      const int32x4_t right = levels[2 * half + 1];
      upper = L::add_matrices(upper, inputs, bytes(vzip1q_s32(left, right)));
      lower = L::add_matrices(lower, inputs, bytes(vzip2q_s32(left, right)));
    }
  }

  /// Between four rows of each of two tokens, and the form that `add_two` has them in.
  [[gnu::always_inline]] static void transpose(int32x4_t& a, int32x4_t& b) {
    const int32x4_t lows = vcombine_s32(vget_low_s32(a), vget_low_s32(b));
    b = vcombine_s32(vget_high_s32(a), vget_high_s32(b));
    a = lows;
  }
};

template <class L>
struct Bytes : Lanes {
  template <Operands>
  using Dots = SignedDots<L>;
  static constexpr int signed_bias = 0;
  static constexpr int most_operations = L::most_operations;

  static int32x4_t widen(const std::int8_t* from) { return vmovl_s16(widen_word(from)); }
  static int32x4_t splat_table(const std::int8_t* table) {
    return vreinterpretq_s32_s8(vld1q_s8(table));
  }
  static int32x4_t look_up(int32x4_t table, int32x4_t codes) {
    return vreinterpretq_s32_u8(
        vqtbl1q_u8(vreinterpretq_u8_s32(table), vreinterpretq_u8_s32(codes)));
  }
  static int32x4_t splat_word(const void* from) { return vdupq_n_s32(read<std::int32_t>(from)); }
  static constexpr std::int32_t brief_mask = -1;
  static int32x4_t add_most(int32x4_t sums, int32x4_t x) {
    return L::add_most(sums, vreinterpretq_s8_s32(x));
  }

  template <class Vector>
  [[gnu::always_inline]] static void pin(Vector& x) {
    asm volatile("" : "+w"(x));
  }
};

}  // namespace weir::cpu::neon
