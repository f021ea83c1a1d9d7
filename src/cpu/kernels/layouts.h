// How weights and activations lie in memory. The weights' layouts are the same on every processor.
//
// A matrix is cut into panels of 32 rows, and a panel into blocks of 256 columns, which follow one
// another in memory. Vector lanes are rows, so each output adds up its columns in one fixed order
// whatever the vector width. The last panel and the last block are filled up with zeros.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weights/rotation.h"

namespace weir::cpu {

constexpr int strip_rows = 16;  ///< A panel is two strips: one 512-bit vector each, or two of 256.
constexpr int panel_strips = 2;
constexpr int panel_rows = panel_strips * strip_rows;

constexpr int line_bytes = 64;

// Weir's own q8 and q4, whose arithmetic is in base/rotated_source.h. Their panels are braided.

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
