#pragma once

#include <utility>

#include "cpu/kernels/layouts.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {

/// Two vectors of rows in a block of q8 or q4, unpacked once into the L1 cache for many tokens. It
/// gives what `Packed` does.
template <class Packed>
class Unpacked {
 public:
  [[gnu::always_inline]] Unpacked(const Packed& packed, int groups) {
    for (int g = 0; g < groups; ++g) {
      WEIR_UNROLL(v, 2) {
        scales_[g][v] = packed.scales(g, v);
        WEIR_UNROLL(quad, quads) codes_[g][quad][v] = packed.codes(g, quad, v);
      }
    }
  }

  [[gnu::always_inline]] auto scales(int g, int v) const { return scales_[g][v]; }
  [[gnu::always_inline]] auto codes(int g, int quad, int v) const { return codes_[g][quad][v]; }

 private:
  static constexpr int quads = group_columns / 4;
  using Vector = decltype(std::declval<Packed>().scales(0, 0));

  Vector scales_[block_groups][2];
  Vector codes_[block_groups][quads][2];
};

}  // namespace weir::cpu
