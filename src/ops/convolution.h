#pragma once

#include "ops/memory.h"

namespace weir::ops {

/// A short causal convolution within each block of rows, whose kernel changes from row to row:
///
///   out[i][c] (+)= Σ_tap (base[tap][c] + gain_i[tap][c / group]) · x[i - tap][c]
///
/// where the taps that reach back past the first row of i's block are left out.
struct BlockConvolution {
  Rows x;
  int block = 0;
  int taps = 0;
  int group = 0;                ///< Divides the width.
  const float* base = nullptr;  ///< [taps, width]
  Rows gains;                   ///< Each row has [taps, width / group], from `first_gain` on.
  int first_gain = 0;
  Rows out;  ///< Not `x`.
  bool add = false;
};

}  // namespace weir::ops
