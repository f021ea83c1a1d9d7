// The definition of the bits of a product with a panel of codes.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/kernels/kernels.h"

namespace weir::cpu::reference {

/// One row of one block.
struct BlockRow {
  const CodeFormat& format;
  Panel block;
  int row;
  const CodeForm& form = forms::all[format.form];

  void add_to(float* sums, int columns, const InputBlock* inputs, int tokens) const {
    int levels[block_columns];
    for (int c = 0; c < columns; ++c) levels[c] = level(c);
    for (int t = 0; t < tokens; ++t) {
      const InputBlock& input = inputs[t];
      float& sum = sums[t * panel_rows + row];
      int total = 0;
      const int length = form.ternary ? ternary_columns : form.group;
      for (int first = 0, group = 0; first < columns; first += length, ++group) {
        int dot = 0;
        for (int c = first; c < first + length; ++c) dot += levels[c] * input.codes[c];
        if (form.rotated) {
          total += dot * at<std::int8_t>(format.map.sub_scales, group);
          continue;
        }
        const int span = first / format.span;
        sum = std::fma(static_cast<float>(dot),
                       step(span, group) * input.scales[first / group_columns], sum);
        if (form.has_offset()) sum = std::fma(-offset(span, group), input.sums[group], sum);
      }
      if (form.rotated) sum = std::fma(static_cast<float>(total), scale(0) * input.scales[0], sum);
    }
  }

  template <class T>
  T at(int part, int index) const {
    return reinterpret_cast<const T*>(block.plain + part)[index * panel_rows + row];
  }

  int level(int column) const {
    const int quad = column % group_columns / quad_columns;
    int code = 0;
    for (const CodePlane plane : {low_plane(form.bits), high_plane(form.bits)}) {
      if (plane.bits == 0) continue;
      const std::byte* slice =
          Strands(form.bits).locate(block, column / group_columns, plane.slice(quad));
      const auto byte = static_cast<int>(slice[row * quad_columns + column % quad_columns]);
      code |= (byte >> plane.shift(quad) & ((1 << plane.bits) - 1)) << plane.first;
    }
    const bool is_index = form.levels != CodeForm::plain;
    return (is_index ? format.table[code] : static_cast<std::int8_t>(code)) - format.bias;
  }

  float scale(int span) const {
    return format.scale_type == FloatType::f32   ? at<float>(0, span)
           : format.scale_type == FloatType::f16 ? to_float(at<F16>(0, span))
                                                 : to_float(at<BF16>(0, span));
  }

  float step(int span, int group) const {
    if (form.sub_scale == Coding::SubScale::none) return scale(span);
    const auto sub = at<std::uint8_t>(format.map.sub_scales, group);
    return Coding{.sub_scale = form.sub_scale}.step(
        scale(span), form.sub_scale == Coding::SubScale::uint4 ? sub & 15 : sub);
  }

  float offset(int span, int group) const {
    const float stored = to_float(at<F16>(format.map.offsets, span));
    if (form.offset == Coding::Offset::zero_point) return stored * step(span, group);
    if (form.sub_scale == Coding::SubScale::none) return stored;
    return stored * (form.sub_scale == Coding::SubScale::uint4
                         ? at<std::uint8_t>(format.map.sub_scales, group) >> 4
                         : at<std::uint8_t>(format.map.sub_offsets, group));
  }
};

}  // namespace weir::cpu::reference
