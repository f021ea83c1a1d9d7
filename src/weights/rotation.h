// The blocks of columns over which q8 and q4 rotate and scale.
#pragma once

namespace weir {

constexpr int block_columns = 256;
constexpr int group_columns = 32;
constexpr int block_groups = block_columns / group_columns;
constexpr int rotation_columns = 64;  ///< The last block is padded to a multiple of this.

/// The length of the transforms in a block of 64, 128, 192 or 256 columns.
[[gnu::always_inline]] constexpr int rotation_size(int columns) {
  return columns == 192 ? rotation_columns : columns;
}

/// The Hadamard transforms of one block, not normalised, from the shortest stride up. Applied
/// twice, they multiply by their length.
void rotate_block(float* x, int columns);

}  // namespace weir
