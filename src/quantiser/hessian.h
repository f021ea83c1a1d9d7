// What a matrix's inputs say about which rounding errors matter.
#pragma once

#include <span>
#include <vector>

#include "cpu/runtime/context.h"
#include "ops/linear.h"

namespace weir::quantiser {

/// The second moments H = Σ x xᵀ of some rotated inputs, factored so that a row's errors e cost
///
///   eᵀ H e = Σ_k importance[k] · (e[k] + Σ_{j > k} coupling[k][j] · e[j])²
///
/// Rounding from the last column to the first can then cancel each bracket as far as the codes
/// allow.
struct Hessian {
  int size = 0;  ///< The inputs' width, as padded for the rotation.
  std::vector<float> importance;
  std::vector<float> coupling;  ///< [size][size], above the diagonal.

  const float* row(int k) const { return &coupling[static_cast<std::size_t>(k) * size]; }
};

/// Each token counts the same, whatever its length. `damping` is the share of the mean diagonal
/// that is added to the diagonal: it stands for the inputs that the calibration did not show.
Hessian measure_hessian(cpu::Context& context, const ops::Input& input, float damping);

/// For rows that meet no input: all columns count the same.
Hessian identity_hessian(int columns);

/// Rotates one row in place. It must be padded with zeros.
void rotate_row(const cpu::Kernels& kernels, std::span<float> row);

}  // namespace weir::quantiser
