// What every 64-bit Arm processor has. dotprod.cpp and i8mm.cpp replace the 8-bit products.
#pragma once

#include <arm_neon.h>

#include <cstdint>

#include "base/half.h"
#include "weights/coded_source.h"

namespace weir::cpu::neon {

struct Lanes {
  static constexpr int width = 4;
  static constexpr int registers = 32;
  using Floats = float32x4_t;
  using Ints = int32x4_t;

  static Floats splat(float x) { return vdupq_n_f32(x); }
  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

  static Floats load(const float* from) { return vld1q_f32(from); }
  static Floats load(const F16* from) { return vcvt_f32_f16(read<float16x4_t>(from)); }
  static Floats load(const BF16* from) {
    return vreinterpretq_f32_u32(vshll_n_u16(read<uint16x4_t>(from), 16));
  }
  static Floats load(const std::int8_t* from) { return vcvtq_f32_s32(vmovl_s16(widen_word(from))); }
  static Floats load(const SmallE4M3* from) {
    const int16x4_t shifted = vshl_n_s16(widen_word(from), 7);
    return vcvt_f32_f16(vreinterpret_f16_s16(shifted & ~0x4000));  // Less the sign's second copy.
  }

  static void store(float* to, Floats x) { vst1q_f32(to, x); }
  static void store(F16* to, Floats x) {
    const float16x4_t halves = vcvt_f16_f32(x);
    __builtin_memcpy(to, &halves, sizeof halves);
  }
  static void store(std::int8_t* to, Ints x) {
    const int8x8_t bytes = vmovn_s16(vcombine_s16(vmovn_s32(x), vmovn_s32(x)));
    __builtin_memcpy(to, &bytes, width);
  }

  template <int N>
  static Floats swap(Floats x) {
    return N == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
  }

  template <class T>
  static T read(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }

  /// Four signed bytes, as 16 bits each.
  static int16x4_t widen_word(const void* from) {
    return vget_low_s16(vmovl_s8(vget_low_s8(splat_word(from))));
  }

  static int8x16_t splat_word(const void* from) {
    return vreinterpretq_s8_s32(vdupq_n_s32(read<std::int32_t>(from)));
  }

  /// Ends the compiler's reasoning about `x`, and keeps it in a register.
  static void pin(int8x16_t& x) { asm volatile("" : "+w"(x)); }

  static constexpr bool vnni = false;
  static constexpr bool has_matrices = false;
  static constexpr int max_operations = 32;

  /// Adds to each lane the products of its four levels with one of the four quads of `inputs`.
  /// A pair of products is at most 2 · 128 · 127, which fits 16 bits.
  template <int Quad>
  static Ints add_quad(Ints sums, int8x16_t levels, int8x16_t inputs) {
    const auto quad = vreinterpretq_s8_s32(vdupq_laneq_s32(vreinterpretq_s32_s8(inputs), Quad));
    const int16x8_t low = vmull_s8(vget_low_s8(levels), vget_low_s8(quad));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(levels, quad)));
  }
  static Ints add_most(Ints sums, int8x16_t x) { return add_quad<0>(sums, x, x); }
};

}  // namespace weir::cpu::neon
