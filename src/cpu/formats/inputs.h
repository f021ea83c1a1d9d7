// Activations, as products read them.
#pragma once

#include <cstdint>

#include "weights/rotation.h"

namespace weir::cpu {

/// How activations are prepared for a product. Matrices with one coding share its result.
struct InputCoding {
  enum Kind {
    floats,   ///< As they are.
    rotated,  ///< Transformed, and rounded with one scale for the block.
    whole,    ///< Rounded likewise, since their basis has spread their outliers already.
    grouped,  ///< Rounded with a scale for each 32 columns.
  };

  Kind kind = floats;
  int limit = 127;            ///< The largest value of a block or a group gets this code.
  int group = group_columns;  ///< The weights' columns under one step.
  int bias = 0;               ///< As in CodeFormat,
  bool is_signed = false;     ///< and as in CodeForm.
  bool is_small = false;

  bool operator==(const InputCoding&) const = default;
};

/// One token's block, rounded to 8 bits.
struct alignas(32) InputBlock {
  std::int8_t codes[block_columns];
  /// What each group's integer sum starts from, to make up for the bias that an instruction set
  /// gives the levels. With small codes, the second half is for Winograd's products.
  std::int32_t starts[2 * block_groups];
  float scales[block_groups];    ///< All the same, unless the coding is `grouped`.
  float sums[2 * block_groups];  ///< scale · Σ codes, for each group.
};

constexpr int input_block_bytes(const InputCoding& coding) {
  return coding.kind == InputCoding::floats ? block_columns * sizeof(float) : sizeof(InputBlock);
}

}  // namespace weir::cpu
