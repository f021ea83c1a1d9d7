// The definition of the bits of a product with imported weights.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/kernels/braid.h"
#include "cpu/kernels/imported_layouts.h"
#include "cpu/kernels/kernels.h"

namespace weir::cpu::scalar {

class ImportedKernels {
 public:
  static void multiply(const ImportedFormat& format, const PanelProduct& p) {
    std::fill_n(p.out, p.tokens * panel_rows, 0.F);
    unsigned strip = 0;
    for (int block = 0; block * block_columns < p.columns; ++block) {
      const StripMap& map = (block + 1) * block_columns < p.columns ? format.whole : format.last;
      const auto* inputs = reinterpret_cast<const GroupedBlock*>(p.inputs + block * p.block_stride);
      for (int first = 0; first < panel_rows; first += strip_rows, strip += map.bytes) {
        for (int row = 0; row < strip_rows; ++row) {
          Row{format, map, p, strip, row}.add_to(p.out + first + row, inputs, p.tokens);
        }
      }
    }
  }

 private:
  /// One row of one block.
  struct Row {
    const ImportedFormat& format;
    const StripMap& map;
    const PanelProduct& product;
    unsigned strip;
    int row;
    const CodeForm& form = forms::all[format.form];

    const std::byte* locate(unsigned offset) const {
      return Braid::locate(product.panel, product.strand_bytes, strip + offset);
    }

    template <class T>
    T at(int part, int index) const {
      return reinterpret_cast<const T*>(locate(part + index * strip_rows * sizeof(T)))[row];
    }

    /// With the bias.
    int level(int column) const {
      const int lines = map.codes + column / group_columns * form.bits * line_bytes;
      const int quad = column % group_columns / 4;
      int code = 0;
      for (const CodePlane plane : {low_plane(form.bits), high_plane(form.bits)}) {
        if (plane.bits == 0) continue;
        const auto byte =
            static_cast<int>(locate(lines + plane.line(quad) * line_bytes)[row * 4 + column % 4]);
        code |= (byte >> plane.shift(quad) & ((1 << plane.bits) - 1)) << plane.first;
      }
      return form.levels != CodeForm::plain ? format.table[code] : static_cast<std::int8_t>(code);
    }

    float step(int span, int group) const {
      const float scale = format.scale_type == FloatType::f32   ? at<float>(0, span)
                          : format.scale_type == FloatType::f16 ? to_float(at<F16>(0, span))
                                                                : to_float(at<BF16>(0, span));
      if (form.sub_scale == Coding::SubScale::none) return scale;
      const auto sub = at<std::uint8_t>(map.sub_scales, group);
      return Coding{.sub_scale = form.sub_scale}.step(
          scale, form.sub_scale == Coding::SubScale::uint4 ? sub & 15 : sub);
    }

    float offset(int span, int group) const {
      const float stored = to_float(at<F16>(map.offsets, span));
      if (form.offset == Coding::Offset::zero_point) return stored * step(span, group);
      if (form.sub_scale == Coding::SubScale::none) return stored;
      return stored * (form.sub_scale == Coding::SubScale::uint4
                           ? at<std::uint8_t>(map.sub_scales, group) >> 4
                           : at<std::uint8_t>(map.sub_offsets, group));
    }

    void add_to(float* out, const GroupedBlock* inputs, int tokens) const {
      for (int first = 0, group = 0; first < map.columns; first += form.group, ++group) {
        int levels[group_columns];
        for (int i = 0; i < form.group; ++i) levels[i] = level(first + i);
        const int span = first / format.span;
        const float factor = step(span, group);
        const float lift =
            form.offset == Coding::Offset::none ? -format.bias * factor : -offset(span, group);
        for (int t = 0; t < tokens; ++t) {
          const GroupedBlock& input = inputs[t];
          int dot = 0;
          for (int i = 0; i < form.group; ++i) dot += levels[i] * input.codes[first + i];
          float& sum = out[t * panel_rows];
          sum =
              std::fma(static_cast<float>(dot), factor * input.scales[first / group_columns], sum);
          if (!form.has_lift()) continue;
          sum = std::fma(lift, form.group == 16 ? input.half_sums[group] : input.sums[group], sum);
        }
      }
    }
  };
};

}  // namespace weir::cpu::scalar
