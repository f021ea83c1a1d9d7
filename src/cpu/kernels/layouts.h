// How weights and activations lie in memory. The weights' layouts are the same on every processor.
//
// A matrix is cut into panels of 32 rows, and a panel into blocks of 256 columns, which follow one
// another in memory. Vector lanes are rows, so each output adds up its columns in one fixed order
// whatever the vector width. The last panel and the last block are filled up with zeros.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::cpu {

constexpr int strip_rows = 16;  ///< A panel is two strips: one 512-bit vector each, or two of 256.
constexpr int panel_strips = 2;
constexpr int panel_rows = panel_strips * strip_rows;
constexpr int block_columns = 256;

constexpr int line_bytes = 64;
constexpr int prefetch_distance = 2048;  ///< Bytes ahead of a stream of weights.

// Weir's own q8 and q4.
//
// Activations go through a Hadamard transform H, and weights through its inverse. That spreads an
// outlier over its whole block, so one activation scale serves 256 columns, and a block's product
// stays in integers to its end:
//
//   out += (weight scale · input scale) · Σ_groups group scale · Σ_columns weight code · input code

constexpr int group_columns = 32;
constexpr int block_groups = block_columns / group_columns;
constexpr int rotation_columns = 64;  ///< The last block is padded to a multiple of this.

/// The length of the transforms in a block of 64, 128, 192 or 256 columns.
[[gnu::always_inline]] constexpr int rotation_size(int columns) {
  return columns == 192 ? rotation_columns : columns;
}

/// One strip of one block begins with its scales. Its codes follow, in lines of 64 bytes that hold
/// four columns of each row: at 8 bits, [row][4] signed codes in -127..127; at 4 bits, code + 8,
/// with those four columns in the low nibbles and the next four in the high.
struct StripScales {
  float block[strip_rows];
  std::int8_t group[block_groups][strip_rows];
};

[[gnu::always_inline]] constexpr std::size_t strip_bytes(int bits, int columns) {
  return sizeof(StripScales) + strip_rows * columns * bits / 8;
}

/// One token's block of rotated activations.
struct alignas(32) RotatedBlock {
  std::int8_t codes[block_columns];  ///< In -127..127.
  /// For each group, what makes up for multiplying with code + 8, in the form that the instruction
  /// set's own product wants.
  std::int32_t offsets[block_groups];
  float scale;
};

}  // namespace weir::cpu
