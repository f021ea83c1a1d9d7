// Joins the lanes of a vector. `Lanes` has swap<N>, which exchanges lanes i and i ^ N.
#pragma once

#include <utility>

#include "cpu/kernels/lanewise.h"

namespace weir::cpu {

/// From the farthest lanes to neighbours. Every lane gets the result.
template <class Lanes, int Half = Lanes::width / 2, class Vector, class Join>
[[gnu::always_inline]] inline Vector fold(Vector x, Join join) {
  x = join(x, Lanes::template swap<Half>(x));
  if constexpr (Half > 1) return fold<Lanes, Half / 2>(x, join);
  return x;
}

/// The even lanes of `a` and then of `b`, or their odd lanes.
template <int Odd, class Vector, int... Lane>
[[gnu::always_inline]] inline Vector alternate(Vector a, Vector b,
                                               std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (2 * Lane + Odd)...);
}

/// Joins the lanes of each of several vectors, in any order, and writes the 32 bits of each result.
template <class Vector, int Count, class Join>
[[gnu::always_inline]] inline void fold_each(Vector (&x)[Count], Join join, void* out) {
  constexpr int width = sizeof(Vector) / 4;
  constexpr std::make_integer_sequence<int, width> lanes;
  WEIR_UNROLL(stage, __builtin_ctz(width)) {
    const int pairs = Count >> stage >> 1;
    WEIR_UNROLL(i, pairs > 0 ? pairs : 1) {
      const Vector a = x[2 * i], b = x[pairs > 0 ? 2 * i + 1 : 0];
      x[i] = join(alternate<0>(a, b, lanes), alternate<1>(a, b, lanes));
    }
  }
  __builtin_memcpy(out, x, 4 * Count);
}

}  // namespace weir::cpu
