#include "cpu/imported_layout.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {
namespace {

constexpr InputCoding grouped_inputs{
    sizeof(GroupedBlock), [](const Kernels& kernels, float* block, int columns, std::byte* out) {
      kernels.encode_grouped(block, columns, *reinterpret_cast<GroupedBlock*>(out));
    }};

/// A panel's rows, with zeros for those past the matrix's end.
std::vector<CodedRow> read_panel(const CodedSource& source, int first_row) {
  std::vector rows(panel_rows, CodedRow(source.coding(), source.columns()));
  source.read_codes(first_row,
                    std::span(rows).first(std::min(panel_rows, source.rows() - first_row)));
  return rows;
}

/// Writes one row's share of a part that is [index][16].
template <class T, class From>
void put_column(std::byte* part, int row, const From* values, int count) {
  for (int i = 0; i < count; ++i) {
    T& place = reinterpret_cast<T*>(part)[i * strip_rows + row];
    if constexpr (std::is_same_v<From, float>) {
      place = round_to<T>(values[i]);
    } else {
      place = values[i];
    }
  }
}

/// Writes one row's share of the lines for 32 codes.
template <int Bits>
void put_codes(const std::uint8_t* codes, std::byte* lines) {
  std::uint32_t words[Bits]{};
  unroll<group_columns / 4>([&](auto quad) {
    std::uint32_t four = 0;
    std::memcpy(&four, codes + 4 * quad, sizeof four);
    if (Bits == 8) four ^= 0x80808080;  // From code to signed level.
    unroll<high_plane(Bits).bits == 0 ? 1 : 2>([&](auto high) {
      constexpr CodePlane plane = high ? high_plane(Bits) : low_plane(Bits);
      words[plane.line(quad)] |= (four & plane.mask()) >> plane.first << plane.shift(quad);
    });
  });
  for (int i = 0; i < Bits; ++i) std::memcpy(lines + i * line_bytes, words + i, sizeof *words);
}

StripMap map_strip(const Coding& coding, int columns) {
  StripMap map{.columns = round_up(columns, group_columns)};
  const int spans = divide_up(map.columns, coding.span) * strip_rows;
  const int groups = map.columns / coding.group * strip_rows;
  const bool own_sub_offsets =
      coding.has_sub_offsets() && coding.sub_scale != Coding::SubScale::uint4;
  map.offsets = spans * bytes_of(coding.scale_type);
  map.sub_scales = map.offsets + (coding.offset == Coding::Offset::none ? 0 : spans * 2);
  map.sub_offsets = map.sub_scales + (coding.sub_scale == Coding::SubScale::none ? 0 : groups);
  map.codes = round_up(map.sub_offsets + (own_sub_offsets ? groups : 0), line_bytes);
  map.bytes = map.codes + strip_rows * map.columns * coding.bits / 8;
  return map;
}

ImportedFormat choose_format(const Coding& coding, int columns) {
  const bool table = coding.levels == Coding::Levels::table;
  const auto [lowest, highest] = std::ranges::minmax(coding.table);
  // Only the rare lattice types have tables of 3 bits, so they all share the wide forms.
  const bool wide = highest - lowest >= 32 || coding.bits == 3;
  const CodeForm wanted{coding.bits, coding.group,
                        !table ? CodeForm::plain
                        : wide ? CodeForm::wide
                               : CodeForm::narrow,
                        coding.sub_scale, coding.offset};
  const CodeForm* form = std::ranges::find(forms::all, wanted);
  if (form == std::end(forms::all)) fail(ErrorKind::internal, "no panel holds ", coding.name);
  const int bias = form->is_signed() ? 0 : table ? -lowest : coding.zero;
  ImportedFormat format{.form = static_cast<int>(form - forms::all),
                        .span = coding.span,
                        .scale_type = coding.scale_type,
                        .bias = static_cast<float>(bias),
                        .whole = map_strip(coding, block_columns),
                        .last = map_strip(coding, (columns - 1) % block_columns + 1)};
  std::ranges::transform(coding.table, format.table, [=](int level) { return level + bias; });
  return format;
}

/// Integer levels, multiplied with 8-bit activations.
class CodedLayout final : public Layout {
 public:
  CodedLayout(const CodedSource& source, const ImportedFormat& format)
      : Layout({.type = source.coding().name,
                .integer_product = true,
                .coding = &grouped_inputs,
                .panel_bytes =
                    panel_strips * static_cast<std::size_t>((source.columns() - 1) / block_columns *
                                                                format.whole.bytes +
                                                            format.last.bytes),
                .braided = true,
                .column_order = source.column_order()}),
        format_(format) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, std::byte* panel,
            Scratch&) const override {
    const std::vector<CodedRow> rows = read_panel(*source.coded(), first_row);
    for (int first = 0; first < source.columns(); first += block_columns) {
      const StripMap& map = first + block_columns < source.columns() ? format_.whole : format_.last;
      for (int r = 0; r < panel_rows; ++r) {
        put_row(source.coded()->coding(), rows[r], first, map, panel + r / strip_rows * map.bytes,
                r % strip_rows);
      }
      panel += panel_strips * map.bytes;
    }
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    kernels.multiply_imported(format_, product);
  }

 private:
  static void put_row(const Coding& coding, const CodedRow& from, int first, const StripMap& map,
                      std::byte* strip, int row) {
    const int span = first / coding.span, spans = divide_up(map.columns, coding.span);
    switch (coding.scale_type) {
      case FloatType::f32: put_column<float>(strip, row, &from.scales[span], spans); break;
      case FloatType::f16: put_column<F16>(strip, row, &from.scales[span], spans); break;
      case FloatType::bf16: put_column<BF16>(strip, row, &from.scales[span], spans); break;
    }
    if (coding.offset != Coding::Offset::none) {
      put_column<F16>(strip + map.offsets, row, &from.offsets[span], spans);
    }

    const int group = first / coding.group, groups = map.columns / coding.group;
    if (coding.sub_scale == Coding::SubScale::uint4) {
      std::uint8_t both[2 * block_groups];
      for (int i = 0; i < groups; ++i) {
        both[i] = from.sub_scales[group + i] | from.sub_offsets[group + i] << 4;
      }
      put_column<std::uint8_t>(strip + map.sub_scales, row, both, groups);
    } else if (coding.sub_scale != Coding::SubScale::none) {
      put_column<std::uint8_t>(strip + map.sub_scales, row, &from.sub_scales[group], groups);
      if (coding.has_sub_offsets()) {
        put_column<std::uint8_t>(strip + map.sub_offsets, row, &from.sub_offsets[group], groups);
      }
    }

    with_constant<8>(coding.bits, [&](auto bits) {
      if constexpr (bits != 7) {
        std::byte* lines = strip + map.codes + row * 4;
        for (int c = first; c < first + map.columns;
             c += group_columns, lines += bits * line_bytes) {
          put_codes<bits>(&from.codes[c], lines);
        }
      }
    });
  }

  ImportedFormat format_;
};

/// E4M3 has too great a range for integers, so it stays 8-bit in memory and is multiplied in f32.
/// Each span of a panel is its 32 scales, and then two strips of [column][16].
class Fp8Layout final : public Layout {
 public:
  Fp8Layout(const Coding& coding, int columns)
      : Layout({coding.name, false, &float_inputs,
                panel_rows * (columns + sizeof(float) * divide_up(columns, coding.span))}),
        span_(coding.span) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, std::byte* panel,
            Scratch&) const override {
    const std::vector<CodedRow> rows = read_panel(*source.coded(), first_row);
    for (int first = 0; first < source.columns(); first += span_) {
      const int columns = std::min(span_, source.columns() - first);
      std::byte* strips = panel + scale_bytes;
      for (int r = 0; r < panel_rows; ++r) {
        reinterpret_cast<float*>(panel)[r] = rows[r].scales[first / span_] * 256;  // See SmallE4M3.
        put_column<std::uint8_t>(strips + r / strip_rows * columns * strip_rows, r % strip_rows,
                                 &rows[r].codes[first], columns);
      }
      panel = strips + panel_rows * columns;
    }
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    alignas(line_bytes) float sums[max_panel_tokens * panel_rows];
    std::fill_n(product.out, product.tokens * panel_rows, 0.F);
    for (int first = 0; first < product.columns; first += span_) {
      const int columns = std::min(span_, product.columns - first);
      const std::byte* block = product.inputs + first / block_columns * product.block_stride;
      kernels.multiply_e4m3({
          .a = reinterpret_cast<const float*>(block) + first % block_columns,
          .a_stride = block_columns,
          .rows = product.tokens,
          .depth = columns,
          .b = reinterpret_cast<const SmallE4M3*>(product.panel + scale_bytes),
          .strip_stride = static_cast<std::size_t>(columns * strip_rows),
          .strips = panel_strips,
          .c = sums,
          .c_stride = panel_rows,
      });
      for (int at = 0; at < product.tokens * panel_rows; at += panel_rows) {
        add_scaled(sums + at, reinterpret_cast<const float*>(product.panel), product.out + at);
      }
      product.panel += scale_bytes + panel_rows * columns;
    }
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

std::unique_ptr<const Layout> imported_layout(const CodedSource& source) {
  const Coding& coding = source.coding();
  if (coding.levels == Coding::Levels::e4m3)
    return std::make_unique<Fp8Layout>(coding, source.columns());
  return std::make_unique<CodedLayout>(source, choose_format(coding, source.columns()));
}

}  // namespace weir::cpu
