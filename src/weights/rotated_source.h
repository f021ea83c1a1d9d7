// Weir's own q8 and q4, apart from any device.
//
// Activations go through a Hadamard transform H, and weights through its inverse. That spreads an
// outlier over its whole block, so one activation scale serves 256 columns, and a block's product
// stays in integers to its end:
//
//   out += (block scale · input scale) · Σ_groups group scale · Σ_columns weight code · input code
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/integers.h"
#include "weights/matrix_source.h"
#include "weights/rotation.h"

namespace weir {

/// Some rows of a matrix at 4 or 8 bits, each padded to a multiple of 64 columns.
struct RotatedRows {
  /// All zero.
  RotatedRows(int code_bits, int row_count, int columns);

  static int row_bytes(int bits, int columns) {
    return round_up(columns, rotation_columns) * bits / 8;
  }
  static int groups(int columns) { return round_up(columns, rotation_columns) / group_columns; }
  static int blocks(int columns) { return divide_up(columns, block_columns); }
  static std::uint64_t bytes(int bits, int rows, int columns);

  int code(int row, int column) const;
  /// Once for each.
  void set_code(int row, int column, int code) {
    const std::size_t at = std::size_t{1} * row * padded_columns + column;
    if (bits == 8) {
      codes[at] = code;
    } else {
      codes[at / 8 * 4 + at % 4] |= (code + 8) << (at & 4);
    }
  }

  int bits;
  int rows;
  int padded_columns;
  /// At 8 bits, signed bytes in -127..127. At 4 bits, code + 8: of every eight columns, the first
  /// four are in the low nibbles of four bytes, and the other four in the high.
  std::vector<std::uint8_t> codes;
  std::vector<std::int8_t> group_scales;
  std::vector<float> block_scales;
};

/// A matrix that is rotated and rounded already.
class RotatedSource : public MatrixSource {
 public:
  RotatedSource(int bits, int rows, int columns)
      : MatrixSource(rows, columns, FloatType::f32), bits_(bits) {}

  int bits() const { return bits_; }
  const RotatedSource* rotated() const final { return this; }
  std::string_view stored_type() const final { return bits_ == 4 ? "q4" : "q8"; }

  virtual RotatedRows read_rotated(int first_row, int count) const = 0;

  /// Decodes, and undoes the rotation.
  void read(int first_row, std::span<float> out) const final;

 private:
  int bits_;
};

}  // namespace weir
