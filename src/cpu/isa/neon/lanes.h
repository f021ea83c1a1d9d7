// What every 64-bit Arm processor has.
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
  static Floats max(Floats a, Floats b) { return a > b ? a : b; }
  static Floats min(Floats a, Floats b) { return a < b ? a : b; }

  static Floats load(const float* from) { return vld1q_f32(from); }
  static Floats load(const F16* from) { return vcvt_f32_f16(read<float16x4_t>(from)); }
  static Floats load(const BF16* from) {
    return vreinterpretq_f32_u32(vshll_n_u16(read<uint16x4_t>(from), 16));
  }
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

  template <int N, class Vector>
  static Vector swap(Vector x) {
    return __builtin_shufflevector(x, x, 0 ^ N, 1 ^ N, 2 ^ N, 3 ^ N);
  }

  template <class T>
  static T read(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }

  /// Four signed bytes, as 16 bits each.
  static int16x4_t widen_word(const void* from) {
    return vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(read<std::int32_t>(from)))));
  }
};

}  // namespace weir::cpu::neon
