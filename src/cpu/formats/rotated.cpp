#include "cpu/formats/rotated.h"

#include <algorithm>
#include <cstring>

#include "cpu/formats/coded_layout.h"
#include "weights/rotated_source.h"

namespace weir::cpu {
namespace {

class RotatedLayout final : public CodedLayout {
 public:
  RotatedLayout(int bits, int columns)
      : CodedLayout({.name = bits == 4 ? "q4" : "q8",
                     .bits = bits,
                     .zero = 1 << (bits - 1),
                     .span = block_columns,
                     .sub_scale = Coding::SubScale::int8,
                     .scale_type = FloatType::f32},
                    true, columns),
        bits_(bits) {}

  void pack(const Kernels& kernels, const MatrixSource& source, int first_row, const Panel& panel,
            PanelRoom& room) const override {
    const Strands strands(bits_);
    const std::byte* next = rotated_strips(kernels, source, bits_, first_row, room.scratch);
    std::byte* block = panel.plain;
    for (int first = 0; first < padded_columns_; first += block_columns) {
      const int groups = std::min(block_columns, padded_columns_ - first) / group_columns;
      for (int row = 0; row < panel_rows; row += strip_rows) {
        const auto& scales = *reinterpret_cast<const StripScales*>(next);
        std::memcpy(block + row * sizeof(float), scales.block, sizeof scales.block);
        next += sizeof scales;
        for (int g = 0; g < groups; ++g) {
          std::memcpy(block + format_.map.sub_scales + g * panel_rows + row, scales.group[g],
                      strip_rows);
          for (int slice = 0; slice < bits_; ++slice, next += line_bytes) {
            std::memcpy(
                strands.locate(panel, first / group_columns + g, slice) + row * quad_columns, next,
                line_bytes);
          }
        }
      }
      block += format_.map.bytes;
    }
  }

 private:
  int bits_;
};

/// Rows that are rounded already only change their order.
void transpose(const RotatedRows& rows, std::byte* strips) {
  const std::uint8_t* word = rows.codes.data();
  const std::int8_t* group_scale = rows.group_scales.data();
  const float* block_scale = rows.block_scales.data();
  for (int row = 0; row < rows.rows; ++row) {
    const int lane = row % strip_rows;
    std::byte* block = strips;
    for (int first = 0; first < rows.padded_columns; first += block_columns) {
      const int columns = std::min(block_columns, rows.padded_columns - first);
      std::byte* strip = block + row / strip_rows * strip_bytes(rows.bits, columns);
      auto& scales = *reinterpret_cast<StripScales*>(strip);
      scales.block[lane] = *block_scale++;
      for (int g = 0; g < columns / group_columns; ++g) scales.group[g][lane] = *group_scale++;
      std::byte* codes = strip + sizeof(StripScales) + lane * 4;
      const int lines = columns * rows.bits / 32;
      for (int line = 0; line < lines; ++line, word += 4)
        std::memcpy(codes + line * line_bytes, word, 4);
      block += panel_strips * strip_bytes(rows.bits, columns);
    }
  }
}

}  // namespace

std::unique_ptr<const Layout> rotated_layout(int bits, int columns) {
  return std::make_unique<RotatedLayout>(bits, columns);
}

const std::byte* rotated_strips(const Kernels& kernels, const MatrixSource& source, int bits,
                                int first_row, Scratch& scratch) {
  const int width = source.columns();
  const std::size_t bytes =
      panel_strips * divide_up(width, block_columns) * strip_bytes(bits, block_columns);
  const auto [result, rows, block, strip] = scratch.take(bytes / sizeof(float), panel_rows * width,
                                                         block_columns, block_columns * strip_rows);
  auto* const strips = reinterpret_cast<std::byte*>(result);
  std::fill_n(strips, bytes, std::byte{0});
  if (const RotatedSource* rounded = source.rotated(); rounded && rounded->bits() == bits) {
    transpose(rounded->read_rotated(first_row, std::min(panel_rows, source.rows() - first_row)),
              strips);
    return strips;
  }
  read_panel(source, first_row, rows);
  std::byte* next = strips;
  for (int first = 0; first < width; first += block_columns) {
    const int columns = std::min(block_columns, width - first);
    const int padded = round_up(columns, rotation_columns);
    // A Hadamard transform of length n is its own inverse, but for a factor of n.
    const float inverse = 1.F / rotation_size(padded);
    for (int row = 0; row < panel_rows; ++row) {
      kernels.scale(rows + row * width + first, inverse, nullptr, block, columns);
      std::fill(block + columns, block + padded, 0.F);
      kernels.rotate(block, padded);
#pragma GCC unroll 8
      for (int c = 0; c < padded; ++c) strip[c * strip_rows + row % strip_rows] = block[c];
      if (row % strip_rows == strip_rows - 1) {
        (bits == 4 ? kernels.pack_q4 : kernels.pack_q8)(strip, padded, next);
        next += strip_bytes(bits, padded);
      }
    }
  }
  return strips;
}

}  // namespace weir::cpu
