// The dot-product extension, whose sdot adds four 8-bit products into each lane.
#pragma once

#include "cpu/neon/lanes.h"

namespace weir::cpu::neon {

struct DotprodLanes : Lanes {
  template <int Quad>
  [[gnu::always_inline]] static Ints add_quad(Ints sums, int8x16_t levels, int8x16_t inputs) {
    return vdotq_laneq_s32(sums, levels, inputs, Quad);
  }
  static Ints add_most(Ints sums, int8x16_t x) { return vdotq_s32(sums, x, x); }
};

}  // namespace weir::cpu::neon
