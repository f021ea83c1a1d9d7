#pragma once

#include <vector>

namespace weir {

/// A basis that a file's weights were quantised in, as Ternary Bonsai's are:
///
///   y = W_stored · M(signs ⊙ x)
///
/// where M is the normalised Hadamard transform of each `block` columns.
struct InputRotation {
  int block = 0;             ///< A power of two.
  std::vector<float> signs;  ///< ±1, for each column.

  /// What makes M its own inverse.
  float factor() const;

  /// The rounds of M from this stride up, without the factor.
  void butterflies(float* x, int first_stride) const;

  /// Turns a stored row into the one that meets x itself.
  void undo(float* row) const;
};

}  // namespace weir
