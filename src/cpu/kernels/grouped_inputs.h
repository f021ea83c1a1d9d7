// Rounds activations for imported weights, from one source for every instruction set.
#pragma once

#include "cpu/kernels/imported_layouts.h"
#include "cpu/kernels/lanewise.h"

namespace weir::cpu {

template <class Lanes>
void encode_grouped(const float* x, int columns, GroupedBlock& out) {
  for (int g = 0; g * group_columns < columns; ++g) {
    std::int8_t* codes = out.codes + g * group_columns;
    const float scale =
        Lanewise<Lanes>::round_to_codes(x + g * group_columns, group_columns, codes);
    std::int16_t sums[2]{};
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 16; ++i) sums[half] += codes[16 * half + i];
      out.half_sums[2 * g + half] = scale * sums[half];
      out.corrections[2 * g + half] = -128 * sums[half];
    }
    out.scales[g] = scale;
    out.sums[g] = scale * static_cast<float>(sums[0] + sums[1]);
  }
}

}  // namespace weir::cpu
