#include "weights/rotated_source.h"

#include <algorithm>
#include <array>

namespace weir {

void rotate_block(float* x, int columns) {
  for (int stride = 1; stride < rotation_size(columns); stride *= 2) {
    for (float* low = x; low < x + columns; low += 2 * stride) {
      float* high = low + stride;
      for (int i = 0; i < stride; ++i) {
        const float difference = low[i] - high[i];
        low[i] += high[i];
        high[i] = difference;
      }
    }
  }
}

RotatedRows::RotatedRows(int code_bits, int row_count, int columns)
    : bits(code_bits),
      rows(row_count),
      padded_columns(round_up(columns, rotation_columns)),
      codes(std::size_t{1} * rows * row_bytes(bits, columns)),
      group_scales(std::size_t{1} * rows * groups(columns)),
      block_scales(std::size_t{1} * rows * blocks(columns)) {}

std::uint64_t RotatedRows::bytes(int bits, int rows, int columns) {
  return rows * (row_bytes(bits, columns) + groups(columns) + sizeof(float) * blocks(columns));
}

int RotatedRows::code(int row, int column) const {
  const std::size_t at = std::size_t{1} * row * padded_columns + column;
  if (bits == 8) return static_cast<std::int8_t>(codes[at]);
  return (codes[at / 8 * 4 + at % 4] >> (at & 4) & 15) - 8;
}

void RotatedSource::read(int first_row, std::span<float> out) const {
  const RotatedRows stored = read_rotated(first_row, static_cast<int>(out.size() / columns()));
  const std::int8_t* group_scale = stored.group_scales.data();
  const float* block_scale = stored.block_scales.data();
  auto next = out.begin();
  for (int row = 0; row < stored.rows; ++row) {
    for (int first = 0; first < columns(); first += block_columns, ++block_scale) {
      const int padded = std::min(block_columns, stored.padded_columns - first);
      std::array<float, block_columns> block;
      for (int c = 0; c < padded; ++c) {
        const int steps = group_scale[c / group_columns] * stored.code(row, first + c);
        block[c] = *block_scale * static_cast<float>(steps);
      }
      group_scale += padded / group_columns;
      rotate_block(block.data(), padded);
      next = std::copy_n(block.begin(), std::min(block_columns, columns() - first), next);
    }
  }
}

}  // namespace weir
