#include "cpu/formats/floats.h"

#include <algorithm>

#include "base/half.h"

namespace weir::cpu {
namespace {

template <class Element>
class FloatLayout final : public Layout {
 public:
  FloatLayout(FloatType type, int columns)
      : Layout({.type = to_string(type), .size = {sizeof(Element) * panel_rows * columns}}) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, const Panel& panel,
            PanelRoom& room) const override {
    const int width = source.columns();
    const auto [rows] = room.scratch.take(panel_rows * width);
    read_panel(source, first_row, rows);
    auto* out = reinterpret_cast<Element*>(panel.plain);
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
    for (int first = 0; first < product.columns; first += block_columns) {
      const int columns = std::min(block_columns, product.columns - first);
      kernels.multiply(StripProduct<Element>{
          .a = reinterpret_cast<const float*>(product.inputs),
          .a_stride = block_columns,
          .rows = product.tokens,
          .depth = columns,
          .b = reinterpret_cast<const Element*>(product.panel.plain) + first * panel_rows,
          .strip_stride = static_cast<std::size_t>(columns * strip_rows),
          .strips = panel_strips,
          .c = product.sums,
          .c_stride = panel_rows,
          .add = first > 0,
      });
      product.inputs += product.block_stride;
    }
    kernels.deliver(product, 0, product.tokens);
  }
};

class Fp8Layout final : public Layout {
 public:
  Fp8Layout(const Coding& coding, int columns)
      : Layout(
            {.type = coding.name,
             .size = {panel_rows * (columns + sizeof(float) * divide_up(columns, coding.span))}}),
        span_(coding.span) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, const Panel& panel,
            PanelRoom& room) const override {
    const std::span rows = read_panel(*source.coded(), first_row, room);
    std::byte* out = panel.plain;
    for (int first = 0; first < source.columns(); first += span_) {
      const int columns = std::min(span_, source.columns() - first);
      for (int r = 0; r < panel_rows; ++r) {
        reinterpret_cast<float*>(out)[r] = rows[r].scales[first / span_] * 256;  // See SmallE4M3.
        std::byte* lane =
            out + scale_bytes + r / strip_rows * columns * strip_rows + r % strip_rows;
        const std::uint8_t* codes = &rows[r].codes[first];
        for (int c = 0; c < columns; ++c) lane[c * strip_rows] = std::byte{codes[c]};
      }
      out += scale_bytes + panel_rows * columns;
    }
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    alignas(line_bytes) float sums[max_panel_tokens * panel_rows];
    std::fill_n(product.sums, product.tokens * panel_rows, 0.F);
    const std::byte* weights = product.panel.plain;
    for (int first = 0; first < product.columns; first += span_) {
      const int columns = std::min(span_, product.columns - first);
      const std::byte* block = product.inputs + first / block_columns * product.block_stride;
      kernels.multiply_e4m3({
          .a = reinterpret_cast<const float*>(block) + first % block_columns,
          .a_stride = block_columns,
          .rows = product.tokens,
          .depth = columns,
          .b = reinterpret_cast<const SmallE4M3*>(weights + scale_bytes),
          .strip_stride = static_cast<std::size_t>(columns * strip_rows),
          .strips = panel_strips,
          .c = sums,
          .c_stride = panel_rows,
      });
      for (int at = 0; at < product.tokens * panel_rows; at += panel_rows) {
        add_scaled(sums + at, reinterpret_cast<const float*>(weights), product.sums + at);
      }
      weights += scale_bytes + panel_rows * columns;
    }
    kernels.deliver(product, 0, product.tokens);
  }

 private:
  static constexpr int scale_bytes = panel_rows * sizeof(float);

  static void add_scaled(const float* __restrict sums, const float* __restrict scales,
                         float* __restrict out) {
    for (int r = 0; r < panel_rows; ++r) out[r] += sums[r] * scales[r];
  }

  int span_;
};

}  // namespace

std::unique_ptr<const Layout> float_layout(FloatType type, int columns) {
  switch (type) {
    case FloatType::f16: return std::make_unique<FloatLayout<F16>>(type, columns);
    case FloatType::bf16: return std::make_unique<FloatLayout<BF16>>(type, columns);
    default: return std::make_unique<FloatLayout<float>>(type, columns);
  }
}

std::unique_ptr<const Layout> fp8_layout(const Coding& coding, int columns) {
  return std::make_unique<Fp8Layout>(coding, columns);
}

}  // namespace weir::cpu
