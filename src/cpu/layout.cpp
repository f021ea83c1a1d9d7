#include "cpu/layout.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/half.h"
#include "cpu/imported_layout.h"
#include "weights/rotated_source.h"

namespace weir::cpu {

constexpr InputCoding float_inputs{block_columns * sizeof(float),
                                   [](const Kernels&, float* block, int columns, std::byte* out) {
                                     std::memcpy(out, block, columns * sizeof(float));
                                   }};

namespace {

constexpr InputCoding rotated_inputs{
    sizeof(RotatedBlock), [](const Kernels& kernels, float* block, int columns, std::byte* out) {
      columns = round_up(columns, rotation_columns);
      kernels.rotate(block, columns);
      kernels.encode_rotated(block, columns, *reinterpret_cast<RotatedBlock*>(out));
    }};

/// Reads a panel's rows, with zeros for those past the matrix's end.
void read_panel(const MatrixSource& source, int first_row, float* rows) {
  const std::size_t width = source.columns();
  const std::size_t size = std::min(panel_rows, source.rows() - first_row) * width;
  source.read(first_row, {rows, size});
  std::fill(rows + size, rows + panel_rows * width, 0.F);
}

/// Unrounded weights. A block's strips are [column][16], and the last block is not padded.
template <class Element>
class FloatLayout final : public Layout {
 public:
  FloatLayout(std::string_view type, int columns)
      : Layout({type, false, &float_inputs, sizeof(Element) * panel_rows * columns}) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, std::byte* panel,
            Scratch& scratch) const override {
    const int width = source.columns();
    const auto [rows] = scratch.take(panel_rows * width);
    read_panel(source, first_row, rows);
    auto* out = reinterpret_cast<Element*>(panel);
    for (int first = 0; first < width; first += block_columns) {
      for (int strip = 0; strip < panel_rows; strip += strip_rows) {
        for (int c = first; c < std::min(first + block_columns, width); ++c) {
          for (int r = strip; r < strip + strip_rows; ++r)
            *out++ = round_to<Element>(rows[r * width + c]);
        }
      }
    }
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    static const std::vector<float> ones(max_panel_tokens, 1);
    for (int first = 0; first < product.columns; first += block_columns) {
      const int columns = std::min(block_columns, product.columns - first);
      kernels.multiply(StripProduct<Element>{
          .a = reinterpret_cast<const float*>(product.inputs),
          .a_stride = block_columns,
          .rows = product.tokens,
          .depth = columns,
          .b = reinterpret_cast<const Element*>(product.panel) + first * panel_rows,
          .strip_stride = static_cast<std::size_t>(columns * strip_rows),
          .strips = panel_strips,
          .c = product.out,
          .c_stride = panel_rows,
          .keep = first == 0 ? nullptr : ones.data(),
      });
      product.inputs += product.block_stride;
    }
  }
};

class RotatedLayout final : public Layout {
 public:
  RotatedLayout(int bits, int columns)
      : Layout({bits == 4 ? "q4" : "q8", true, &rotated_inputs, panel_bytes(bits, columns), true}),
        bits_(bits) {}

  void pack(const Kernels& kernels, const MatrixSource& source, int first_row, std::byte* panel,
            Scratch& scratch) const override {
    if (const RotatedSource* rounded = source.rotated(); rounded && rounded->bits() == bits_) {
      return transpose(
          rounded->read_rotated(first_row, std::min(panel_rows, source.rows() - first_row)), panel);
    }
    const int width = source.columns();
    const auto [rows, block, strip] =
        scratch.take(panel_rows * width, block_columns, block_columns * strip_rows);
    read_panel(source, first_row, rows);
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
          (bits_ == 4 ? kernels.pack_q4 : kernels.pack_q8)(strip, padded, panel);
          panel += strip_bytes(bits_, padded);
        }
      }
    }
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    product.columns = round_up(product.columns, rotation_columns);
    (bits_ == 4 ? kernels.multiply_q4 : kernels.multiply_q8)(product);
  }

 private:
  /// Rows that are rounded already only change their order. The panel starts as zeros.
  void transpose(const RotatedRows& rows, std::byte* panel) const {
    const std::uint8_t* word = rows.codes.data();
    const std::int8_t* group_scale = rows.group_scales.data();
    const float* block_scale = rows.block_scales.data();
    for (int row = 0; row < rows.rows; ++row) {
      const int lane = row % strip_rows;
      std::byte* block = panel;
      for (int first = 0; first < rows.padded_columns; first += block_columns) {
        const int columns = std::min(block_columns, rows.padded_columns - first);
        std::byte* strip = block + row / strip_rows * strip_bytes(bits_, columns);
        auto& scales = *reinterpret_cast<StripScales*>(strip);
        scales.block[lane] = *block_scale++;
        for (int g = 0; g < columns / group_columns; ++g) scales.group[g][lane] = *group_scale++;
        std::byte* codes = strip + sizeof(StripScales) + lane * 4;
        const int lines = columns * bits_ / 32;
        for (int line = 0; line < lines; ++line, word += 4)
          std::memcpy(codes + line * line_bytes, word, 4);
        block += panel_strips * strip_bytes(bits_, columns);
      }
    }
  }

  static std::size_t panel_bytes(int bits, int columns) {
    const int padded = round_up(columns, rotation_columns);
    const int rest = padded % block_columns;
    return panel_strips * (padded / block_columns * strip_bytes(bits, block_columns) +
                           (rest ? strip_bytes(bits, rest) : 0));
  }

  int bits_;
};

}  // namespace

void PackedMatrix::pack_panel(const Kernels& kernels, const MatrixSource& source, int first_row,
                              int index, Scratch& scratch) const {
  std::byte* panel = memory.get() + index * panel_stride();
  if (strands() == 1) return layout->pack(kernels, source, first_row, panel, scratch);
  std::vector<std::byte> plain(strands() * panel_stride());
  layout->pack(kernels, source, first_row, plain.data(), scratch);
  const Braid braid(panel, strand_bytes());
  for (unsigned line = 0; line < plain.size() / line_bytes; ++line) {
    std::memcpy(panel + (braid.line(line) - panel), &plain[line * line_bytes], line_bytes);
  }
}

void PackedMatrix::multiply_panel(const Kernels& kernels, int index, PanelProduct product) const {
  product.panel = memory.get() + index * panel_stride();
  product.columns = columns;
  product.strand_bytes = strand_bytes();
  layout->multiply(kernels, product);
}

std::unique_ptr<const Layout> choose_layout(const MatrixSource& source, ops::WeightFormat format) {
  const int columns = source.columns();
  if (format == ops::WeightFormat::imported) return imported_layout(*source.coded());
  if (format != ops::WeightFormat::exact) {
    return std::make_unique<RotatedLayout>(format == ops::WeightFormat::q4 ? 4 : 8, columns);
  }
  switch (source.exact_type()) {
    case FloatType::f16: return std::make_unique<FloatLayout<F16>>("f16", columns);
    case FloatType::bf16: return std::make_unique<FloatLayout<BF16>>("bf16", columns);
    default: return std::make_unique<FloatLayout<float>>("f32", columns);
  }
}

}  // namespace weir::cpu
