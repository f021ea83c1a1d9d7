#include "cpu/formats/imported.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/formats/coded_layout.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {
namespace {

/// Four words, which every processor has vectors for.
using Words [[gnu::vector_size(16)]] = std::uint32_t;

[[gnu::always_inline]] inline void transpose(Words* x) {
  const Words low01 = __builtin_shufflevector(x[0], x[1], 0, 4, 1, 5);
  const Words high01 = __builtin_shufflevector(x[0], x[1], 2, 6, 3, 7);
  const Words low23 = __builtin_shufflevector(x[2], x[3], 0, 4, 1, 5);
  const Words high23 = __builtin_shufflevector(x[2], x[3], 2, 6, 3, 7);
  x[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  x[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  x[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  x[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

/// Four rows at a time, whose shares of a slice are neighbours.
template <int Bits>
void put_codes(std::span<const CodedRow> rows, int groups, const Panel panel) {
  constexpr Strands strands(Bits);
  constexpr CodePlane planes[] = {low_plane(Bits), high_plane(Bits)};
  for (int row = 0; row < panel_rows; row += 4) {
    const std::uint8_t* codes[4];
    WEIR_UNROLL(r, 4) codes[r] = rows[row + r].codes.data();
    for (int group = 0; group < groups; ++group) {
      Words quads[group_quads];
      WEIR_UNROLL(i, group_quads) {
        std::memcpy(quads + i, codes[i % 4] + group * group_columns + i / 4 * 16, sizeof(Words));
      }
      transpose(quads);
      transpose(quads + 4);
      Words slices[Bits];
      WEIR_UNROLL(i, Bits) slices[i] = Words{} + (Bits == 8 ? 0x80808080 : 0);  // To signed levels.
      WEIR_UNROLL(quad, group_quads) {
        WEIR_UNROLL(p, planes[1].bits > 0 ? 2 : 1) {
          const CodePlane plane = planes[p];
          const Words field = planes[1].bits > 0 ? quads[quad] & plane.mask() : quads[quad];
          slices[plane.slice(quad)] ^= field >> plane.first << plane.shift(quad);
        }
      }
      WEIR_UNROLL(i, Bits) {
        std::memcpy(strands.locate(panel, group, i) + row * quad_columns, slices + i,
                    sizeof(Words));
      }
    }
  }
}

class ImportedLayout final : public CodedLayout {
 public:
  explicit ImportedLayout(const CodedSource& source)
      : CodedLayout(source.coding(), false, source.columns(), source.basis()),
        coding_(source.coding()) {}

  void pack(const Kernels& kernels, const MatrixSource& source, int first_row, const Panel& panel,
            PanelRoom& room) const override {
    put(kernels, read_panel(*source.coded(), first_row, room), panel);
  }

  /// Writes every byte of the panel.
  void put(const Kernels& kernels, std::span<CodedRow> rows, const Panel& panel) const {
    const ScaleMap& map = format_.map;
    put_floats(kernels, rows, &CodedRow::scales, coding_.scale_type, panel.plain);
    if (coding_.offset != Coding::Offset::none) {
      put_floats(kernels, rows, &CodedRow::offsets, FloatType::f16, panel.plain + map.offsets);
    }
    if (coding_.sub_scale == Coding::SubScale::uint4) {
      for (CodedRow& row : rows) {
        std::ranges::transform(row.sub_scales, row.sub_offsets, row.sub_scales.begin(),
                               [](int scale, int offset) { return scale | offset << 4; });
      }
    }
    if (map.sub_offsets > map.sub_scales)
      put_bytes(rows, &CodedRow::sub_scales, panel.plain + map.sub_scales);
    if (map.bytes > map.sub_offsets)
      put_bytes(rows, &CodedRow::sub_offsets, panel.plain + map.sub_offsets);
    with_constant<8>(coding_.bits, [&](auto bits) {
      if constexpr (bits != 7) put_codes<bits>(rows, padded_columns_ / group_columns, panel);
    });
  }

 private:
  /// Calls write(to, values) with the 32 rows' values at each index of one of their arrays.
  template <class T, class Write>
  void for_each_index(std::span<const CodedRow> rows, std::vector<T> CodedRow::*array,
                      std::byte* first, int bytes, const Write& write) const {
    std::array<const T*, panel_rows> from;
    for (int r = 0; r < panel_rows; ++r) from[r] = (rows[r].*array).data();
    const int blocks = divide_up(padded_columns_, block_columns);
    const int in_block = static_cast<int>((rows[0].*array).size()) / blocks;
    for (int block = 0; block < blocks; ++block, first += format_.map.bytes) {
      for (int i = 0; i < in_block; ++i) {
        std::array<T, panel_rows> values;
        WEIR_UNROLL(r, panel_rows) values[r] = from[r][block * in_block + i];
        write(first + i * panel_rows * bytes, values);
      }
    }
  }

  void put_floats(const Kernels& kernels, std::span<const CodedRow> rows,
                  std::vector<float> CodedRow::*array, FloatType type, std::byte* first) const {
    for_each_index(rows, array, first, bytes_of(type), [&](std::byte* to, const auto& values) {
      if (type == FloatType::f16) {
        kernels.to_f16(values.data(), reinterpret_cast<F16*>(to), panel_rows);
      } else if (type == FloatType::bf16) {
        std::ranges::transform(values, reinterpret_cast<BF16*>(to), round_to<BF16>);
      } else {
        std::memcpy(to, &values, sizeof values);
      }
    });
  }

  void put_bytes(std::span<const CodedRow> rows, std::vector<std::uint8_t> CodedRow::*array,
                 std::byte* first) const {
    for_each_index(rows, array, first, 1, [](std::byte* to, const auto& values) {
      std::memcpy(to, &values, sizeof values);
    });
  }

  const Coding coding_;
};

class CompactLayout final : public Layout {
 public:
  CompactLayout(const CodedSource& source, const CompactForm& form, ImportedLayout wide)
      : Layout({wide.description.type,
                wide.description.coding,
                {panel_rows * form.row_bytes},
                wide.description.basis}),
        wide_(std::move(wide)),
        form_(form),
        coding_(source.coding()),
        columns_(source.columns()) {}

  void pack(const Kernels&, const MatrixSource& source, int first_row, const Panel& panel,
            PanelRoom&) const override {
    source.coded()->read_compact(first_row, {panel.plain, description.size.plain});
  }

  const Layout& working() const override { return wide_; }

  Panel open(const Kernels& kernels, const Panel& panel, PanelRoom& room) const override {
    const std::span rows = room.coded_rows(coding_, columns_);
    for (int r = 0; r < panel_rows; ++r) {
      form_.unpack(panel.plain + r * form_.row_bytes, columns_, rows[r]);
    }
    const PanelSize& size = wide_.description.size;
    const Panel opened = size.locate(room.scratch.take<std::byte>(size.total())[0], 0, 1, false);
    wide_.put(kernels, rows, opened);
    return opened;
  }

  void multiply(const Kernels& kernels, PanelProduct product) const override {
    wide_.multiply(kernels, product);
  }

 private:
  const ImportedLayout wide_;
  const CompactForm form_;
  const Coding coding_;
  const int columns_;
};

}  // namespace

std::unique_ptr<const Layout> imported_layout(const CodedSource& source) {
  return std::make_unique<ImportedLayout>(source);
}

std::unique_ptr<const Layout> compact_layout(const CodedSource& source) {
  return std::make_unique<CompactLayout>(source, source.compact_form().value(),
                                         ImportedLayout(source));
}

}  // namespace weir::cpu
