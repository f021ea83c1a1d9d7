#pragma once

#include "ops/linear.h"
#include "ops/memory.h"

namespace weir::ops {

enum class Activation {
  none,
  gelu_tanh,  ///< x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))
  gelu_erf,   ///< x/2 · (1 + erf(x / √2))
};

/// What the vision encoder does between its products. For each row x:
///
///   out = activation(norm(x - mean(x)) + bias)     a LayerNorm, if `norm` has weights
///   out = activation(x + bias)                     if it has none
struct Rowwise {
  Rows in;
  Norm norm;
  const float* bias = nullptr;  ///< [width]
  Activation activation = Activation::none;
  Rows out;  ///< May be `in`.
};

}  // namespace weir::ops
