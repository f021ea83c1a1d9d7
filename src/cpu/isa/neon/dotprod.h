// The dot-product extension, whose sdot adds four 8-bit products into each lane.
#pragma once

#include "cpu/isa/neon/bytes.h"

namespace weir::cpu::neon {

struct DotMultiplier : Multiplier {
  template <int Quad>
  [[gnu::always_inline]] static int32x4_t add_quad(int32x4_t sums, int8x16_t levels,
                                                   int8x16_t inputs) {
    return vdotq_laneq_s32(sums, levels, inputs, Quad);
  }
  static int32x4_t add_most(int32x4_t sums, int8x16_t x) { return vdotq_s32(sums, x, x); }
};

}  // namespace weir::cpu::neon
