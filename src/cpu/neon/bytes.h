// NEON's part of vector/imported_kernels.h and vector/dot_kernels.h.
#pragma once

#include "cpu/neon/lanes.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu::neon {

/// Both operands are signed here, so every form of weights is multiplied alike.
template <class L>
struct SignedDots {
  static constexpr int max_tokens = 4;

  /// Sixteen columns at a time. The matrix instruction takes tokens in pairs.
  template <int Quads, int Tokens, class Run, class Block>
  [[gnu::always_inline]] static void add_group(SignedDots (&dots)[Tokens][2], const Run& run,
                                               int first, const Block* inputs, int column) {
    constexpr int paired = L::has_matrices ? Tokens / 2 * 2 : 0;
    if constexpr (paired > 0) {
      WEIR_UNROLL(v, 2) {
        WEIR_UNROLL(t, paired / 2) transpose(dots[2 * t][v].sums, dots[2 * t + 1][v].sums);
      }
    }
    WEIR_UNROLL(step, Quads / 4) {
      WEIR_UNROLL(v, 2) {
        int32x4_t levels[4];
        WEIR_UNROLL(i, 4) levels[i] = run.levels(first + 4 * step + i, v);
        WEIR_UNROLL(t, Tokens) {
          const std::int8_t* codes = inputs[t].codes + column + 16 * step;
          if (t >= paired) dots[t][v].add_one(levels, vld1q_s8(codes));
          if constexpr (paired > 0) {
            if (t >= paired || t % 2 == 1) continue;
            add_two(dots[t][v].sums, dots[t + 1][v].sums, levels, codes, codes + sizeof(Block));
          }
        }
      }
    }
    if constexpr (paired > 0) {
      WEIR_UNROLL(v, 2) {
        WEIR_UNROLL(t, paired / 2) transpose(dots[2 * t][v].sums, dots[2 * t + 1][v].sums);
      }
    }
  }

  [[gnu::always_inline]] int32x4_t total(const std::int32_t* /*corrections*/) const { return sums; }

  int32x4_t sums{};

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
struct Bytes {
  static int32x4_t widen(const std::int8_t* from) { return vmovl_s16(L::widen_word(from)); }
  static int32x4_t splat_table(const std::int8_t* table) {
    return vreinterpretq_s32_s8(vld1q_s8(table));
  }
  static int32x4_t look_up(int32x4_t table, int32x4_t codes) {
    return vreinterpretq_s32_u8(
        vqtbl1q_u8(vreinterpretq_u8_s32(table), vreinterpretq_u8_s32(codes)));
  }

  template <int Depth, int Quads>
  using Dots = SignedDots<L>;
};

}  // namespace weir::cpu::neon
