#include "weights/coded_source.h"

#include <algorithm>

namespace weir {
namespace {

float e4m3_to_float(std::uint8_t code) { return to_float(SmallE4M3{code}) * 256; }

}  // namespace

float Coding::step(float scale, std::uint8_t sub) const {
  switch (sub_scale) {
    case SubScale::none: break;
    case SubScale::int8:
    case SubScale::uint4: return scale * static_cast<std::int8_t>(sub);
    case SubScale::e4m3: return scale * e4m3_to_float(sub);
    case SubScale::e4m3_divided: return e4m3_to_float(sub) / scale;
  }
  return scale;
}

float Coding::level(std::uint8_t code) const {
  if (levels == Levels::e4m3) return e4m3_to_float(code);
  return static_cast<float>(levels == Levels::table ? table[code] : code - zero);
}

CodedRow::CodedRow(const Coding& coding, int columns)
    : codes((columns + 255) / 256 * std::size_t{256}),
      scales(codes.size() / coding.span),
      offsets(scales.size()),
      sub_scales(codes.size() / coding.group),
      sub_offsets(sub_scales.size()) {}

void ColumnBasis::undo(std::span<float> row) const {
  if (rotation) rotation->undo(row.data());
  if (order.empty()) return;
  const std::vector stored(row.begin(), row.end());
  for (std::size_t j = 0; j < order.size(); ++j) row[order[j]] = stored[j];
}

void CodedSource::read(int first_row, std::span<float> out) const {
  std::array<float, 256> levels;
  for (int code = 0; code < 1 << coding_.bits; ++code) levels[code] = coding_.level(code);

  const int width = columns();
  const std::size_t count = out.size() / width;
  std::vector rows(std::min<std::size_t>(count, 32), CodedRow(coding_, width));
  for (std::size_t r = 0; r < count; ++r) {
    if (r % rows.size() == 0) {
      read_codes(first_row + r, std::span(rows).first(std::min(rows.size(), count - r)));
    }
    const CodedRow& row = rows[r % rows.size()];
    float* const weights = &out[r * width];
    for (int start = 0, group = 0; start < width; start += coding_.group, ++group) {
      const int span = start / coding_.span;
      const float step = coding_.step(row.scales[span], row.sub_scales[group]);
      const float zero = coding_.offset == Coding::Offset::zero_point ? row.offsets[span] : 0;
      float minimum = coding_.offset == Coding::Offset::minimum ? row.offsets[span] : 0;
      if (coding_.has_sub_offsets()) minimum *= row.sub_offsets[group];
      for (int j = start; j < std::min(start + coding_.group, width); ++j) {
        weights[j] = step * (levels[row.codes[j]] - zero) - minimum;
      }
    }
    basis_.undo(out.subspan(r * width, width));
  }
}

}  // namespace weir
