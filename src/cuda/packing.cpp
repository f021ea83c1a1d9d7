#include "cuda/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/layout.h"

namespace weir::cuda {
namespace {

using ops::WeightFormat;

static_assert(panel_rows == cpu::panel_rows && tile_rows == cpu::strip_rows);
static_assert(panel_rows == ops::repack_rows);

template <class T>
void put(std::byte* array, int index, T value) {
  std::memcpy(array + index * sizeof value, &value, sizeof value);
}

/// Scales are stored as [index][g][row], where a tile's row r is lane g's row r / 8.
int scale_place(int index, int r) { return index * tile_rows + r % 8 * 2 + r / 8; }

/// One panel of zeros, to be filled.
struct Panel {
  std::byte* tile(int row, int column) const {
    return memory + (column / block_columns * panel_tiles + row / tile_rows) * weights.tile_bytes;
  }

  std::byte* slice(int row, int column) const {
    return tile(row, column) + column % block_columns / slice_columns * slice_bytes(weights.bits);
  }

  /// What follows a tile's slices.
  std::byte* tail(int row, int column) const {
    return tile(row, column) + block_slices * slice_bytes(weights.bits);
  }

  const MatrixSource& source;
  const Weights& weights;
  int first_row;
  int rows;
  std::byte* memory;
};

void pack_floats(const Panel& panel, cpu::Scratch& scratch) {
  const int width = panel.source.columns();
  const auto [values] = scratch.take(panel.rows * width);
  panel.source.read(panel.first_row, {values, static_cast<std::size_t>(panel.rows * width)});
  for (int row = 0; row < panel.rows; ++row) {
    for (int first = 0; first < width; first += slice_columns) {
      std::byte* slice = panel.slice(row, first);
      for (int c = 0; c < std::min(slice_columns, width - first); ++c) {
        const int lane = row % 8 * 4 + c / 16;
        const int word = (c % 16 / 4 * warp_size + lane) * 4 + (c & 2) + row % tile_rows / 8;
        float rest = values[row * width + first + c];
        for (int term = 0; term < panel.weights.bits / 16; ++term) {
          const BF16 rounded = round_to<BF16>(rest);
          put(slice + term * slice_bytes(16), 2 * word + c % 2, rounded);
          rest -= to_float(rounded);
        }
      }
    }
  }
}

/// One row of one block, from the processor's strip.
void move_rotated(const Panel& panel, int row, int first, int columns, const std::byte* strip) {
  const int bits = panel.weights.bits;
  const int r = row % tile_rows;
  const auto& scales = *reinterpret_cast<const cpu::StripScales*>(strip);
  std::byte* tail = panel.tail(row, first);
  put(tail + block_groups * tile_rows, scale_place(0, r), scales.block[r] / (bits == 4 ? 16 : 1));
  const std::byte* line = strip + sizeof scales + r * sizeof(Word);
  for (int group = 0; group < columns / group_columns; ++group) {
    put(tail, (group / 2 * 8 + r % 8) * 4 + group % 2 * 2 + r / 8, scales.group[group][r]);
    std::byte* slice = panel.slice(row, first + group * group_columns);
    for (int i = 0; i < bits; ++i, line += cpu::line_bytes) {
      Word word = 0;
      std::memcpy(&word, line, sizeof word);
      if (bits == 4) {
        put(slice, (r % 8 * 4 + i) * 4 + group % 2 * 2 + r / 8, word ^ 0x88888888);
      } else {
        put(slice, (group % 2 * warp_size + r % 8 * 4 + i / 2) * 4 + i % 2 * 2 + r / 8, word);
      }
    }
  }
}

void pack_rotated(const Panel& panel, const cpu::Kernels& kernels, cpu::Scratch& scratch) {
  const int bits = panel.weights.bits;
  const auto layout =
      cpu::choose_layout(panel.source, bits == 4 ? WeightFormat::q4 : WeightFormat::q8);
  std::vector<std::byte> strips(layout->description.panel_bytes);
  layout->pack(kernels, panel.source, panel.first_row, strips.data(), scratch);
  const int width = round_up(panel.source.columns(), rotation_columns);
  const std::byte* block = strips.data();
  for (int first = 0; first < width; first += block_columns) {
    const int columns = std::min(block_columns, width - first);
    for (int row = 0; row < panel.rows; ++row) {
      move_rotated(panel, row, first, columns,
                   block + row / tile_rows * cpu::strip_bytes(bits, columns));
    }
    block += panel_tiles * cpu::strip_bytes(bits, columns);
  }
}

/// The 16 codes that one lane has of one row.
void pack_lane(std::byte* slice, int bits, bool tabled, int lane, int row,
               const std::uint8_t* codes) {
  if (bits == 8) {
    std::memcpy(slice + (row * warp_size + lane) * 16, codes, 16);
    return;
  }
  std::uint64_t major = 0;  // Two of the lane's four words of nibbles.
  std::uint64_t minor = 0;
  for (int c = 0; c < 16; ++c) {
    const int shift = 4 * nibble_of(c / 4, c % 4, tabled);
    major |= std::uint64_t{codes[c] & 15U} << shift;
    minor |= static_cast<std::uint64_t>(codes[c] >> (bits & 4)) << shift;
  }
  const auto interleave = [&](int shift, Word mask, int distance) {
    return (static_cast<Word>(minor >> shift) & mask) |
           (static_cast<Word>(minor >> 32 >> shift) & mask) << distance;
  };
  if (bits & 4) put(slice, 2 * lane + row, major);
  if (bits & 2) put(slice + slice_bytes(bits & 4), 2 * lane + row, interleave(0, 0x33333333, 2));
  if (bits & 1) {
    Word* plane = reinterpret_cast<Word*>(slice + slice_bytes(bits & 6));
    plane[lane] |= interleave(bits & 2, 0x11111111, 1) << 2 * row;
  }
}

void pack_scales(const Panel& panel, const Coding& coding, const CodedRow& coded, int row) {
  const Codes& codes = panel.weights.codes;
  const auto place = [&](int column, int each) {
    return scale_place(column % block_columns / each, row % tile_rows);
  };
  for (int span = 0; span < std::ssize(coded.scales); ++span) {
    std::byte* tile = panel.tile(row, span * coding.span);
    const int at = place(span * coding.span, coding.span);
    float scale = coded.scales[span];
    if (coding.sub_scale == Coding::SubScale::e4m3_divided && scale != 0) scale = 1 / scale;
    switch (static_cast<FloatType>(codes.scale_type)) {
      case FloatType::f32: put(tile + codes.scales, at, scale); break;
      case FloatType::f16: put(tile + codes.scales, at, round_to<F16>(scale)); break;
      case FloatType::bf16: put(tile + codes.scales, at, round_to<BF16>(scale));
    }
    if (codes.offsets) put(tile + codes.offsets, at, round_to<F16>(coded.offsets[span]));
  }
  for (int group = 0; codes.sub_scales && group < std::ssize(coded.sub_scales); ++group) {
    std::byte* tile = panel.tile(row, group * coding.group);
    const int at = place(group * coding.group, coding.group);
    const bool paired = coding.sub_scale == Coding::SubScale::uint4;
    put<std::uint8_t>(tile + codes.sub_scales, at,
                      coded.sub_scales[group] | (paired ? coded.sub_offsets[group] << 4 : 0));
    if (codes.sub_offsets) put(tile + codes.sub_offsets, at, coded.sub_offsets[group]);
  }
}

/// Returns a bound on the size of the panel's weights.
float pack_coded(const Panel& panel) {
  const CodedSource& source = *panel.source.coded();
  const Coding& coding = source.coding();
  std::vector rows(panel.rows, CodedRow(coding, source.columns()));
  source.read_codes(panel.first_row, rows);
  float widest = 1;
  for (int code = 0; code < 1 << coding.bits; ++code) {
    widest = std::max(widest, std::abs(coding.level(code)));
  }

  float largest = 0;
  for (int row = 0; row < panel.rows; ++row) {
    const CodedRow& coded = rows[row];
    pack_scales(panel, coding, coded, row);
    for (int column = 0; column < source.columns(); column += 16) {
      pack_lane(panel.slice(row, column), coding.bits, coding.levels == Coding::Levels::table,
                row % 8 * 4 + column % slice_columns / 16, row % tile_rows / 8,
                &coded.codes[column]);
      const int span = column / coding.span;
      const int group = column / coding.group;
      const float step = coding.step(coded.scales[span], coded.sub_scales[group]);
      const float times = coding.offset == Coding::Offset::zero_point ? step
                          : coding.has_sub_offsets()                  ? coded.sub_offsets[group]
                                                                      : 1;
      largest = std::max(largest, std::abs(step) * widest + std::abs(coded.offsets[span] * times));
    }
  }
  return largest;
}

void describe_codes(const Coding& coding, Weights& weights) {
  const bool tabled = coding.levels == Coding::Levels::table;
  const FloatType scale_type =
      coding.sub_scale == Coding::SubScale::e4m3_divided ? FloatType::f32 : coding.scale_type;
  weights.bits = coding.bits;
  weights.tile_bytes = block_slices * slice_bytes(coding.bits);
  const auto field = [&](bool wanted, int columns, int bytes) -> std::uint16_t {
    if (!wanted) return 0;
    return std::exchange(weights.tile_bytes,
                         weights.tile_bytes + tile_rows * block_columns / columns * bytes);
  };
  weights.codes = {
      .zero = static_cast<float>(tabled ? 128 : coding.zero),
      .scales = field(true, coding.span, bytes_of(scale_type)),
      .offsets = field(coding.offset != Coding::Offset::none, coding.span, 2),
      .sub_scales = field(coding.sub_scale != Coding::SubScale::none, coding.group, 1),
      .sub_offsets = field(coding.has_sub_offsets() && coding.sub_scale != Coding::SubScale::uint4,
                           coding.group, 1),
      .span_shift = static_cast<std::uint8_t>(std::countr_zero<unsigned>(coding.span)),
      .group_shift = static_cast<std::uint8_t>(std::countr_zero<unsigned>(coding.group)),
      .levels = static_cast<std::uint8_t>(coding.levels),
      .sub_scale = static_cast<std::uint8_t>(coding.sub_scale),
      .offset = static_cast<std::uint8_t>(coding.offset),
      .scale_type = static_cast<std::uint8_t>(scale_type)};
  for (int i = 0; i < 16; ++i) {
    weights.codes.table[i / 4] |= static_cast<Word>(coding.table[i] + 128) << i % 4 * 8;
  }
}

}  // namespace

PackedMatrix::PackedMatrix(const MatrixSource& source, WeightFormat chosen)
    : Matrix(source.rows(), source.columns()), format(chosen) {
  weights.rows = rows;
  weights.columns = columns;
  if (format == WeightFormat::imported) {
    weights.arithmetic = Arithmetic::f16;
    describe_codes(source.coded()->coding(), weights);
    column_order = source.coded()->column_order();
  } else if (format == WeightFormat::q4 || format == WeightFormat::q8) {
    weights.arithmetic = Arithmetic::int8;
    weights.bits = format == WeightFormat::q4 ? 4 : 8;
    weights.tile_bytes = rotated_tile_bytes(weights.bits);
  } else {
    const FloatType type = format == WeightFormat::bf16 ? FloatType::bf16 : source.exact_type();
    weights.arithmetic = format == WeightFormat::bf16 ? Arithmetic::bf16 : Arithmetic::split;
    weights.bits = type == FloatType::bf16 ? 16 : type == FloatType::f16 ? 32 : 48;
    weights.tile_bytes = block_slices * slice_bytes(weights.bits);
  }
}

std::size_t PackedMatrix::bytes() const {
  return divide_up(rows, panel_rows) * panel_bytes() + column_order.size() * sizeof(int);
}

bool PackedMatrix::shares_input(const PackedMatrix& other) const {
  return weights.arithmetic == other.weights.arithmetic && columns == other.columns &&
         column_order == other.column_order;
}

const char* kernel_name(Arithmetic arithmetic) {
  constexpr const char* names[] = {"cuda/int8", "cuda/f16", "cuda/bf16", "cuda/f32"};
  return names[static_cast<int>(arithmetic)];
}

ops::Placement place(const MatrixSource& source, WeightFormat format) {
  constexpr int steering_rows = 1024;  // These never miss the wide kernel that exact products lack.
  const PackedMatrix matrix(source, format);
  return {.bytes = matrix.bytes(),
          .type = std::string(format == WeightFormat::imported ? source.stored_type()
                              : format == WeightFormat::exact  ? to_string(source.exact_type())
                              : format == WeightFormat::bf16   ? "bf16"
                              : format == WeightFormat::q4     ? "q4"
                                                               : "q8"),
          .kernel = kernel_name(matrix.weights.arithmetic),
          .tuned = format != WeightFormat::exact || source.rows() <= steering_rows};
}

std::unique_ptr<PackedMatrix> Packer::pack(const MatrixSource& source, WeightFormat format) {
  auto matrix = std::make_unique<PackedMatrix>(source, format);
  matrix->memory = context_.allocate_in_heap(matrix->bytes());
  matrix->weights.data = matrix->memory.get();
  write(source, *matrix, 0);
  if (const auto order = std::as_bytes(std::span(matrix->column_order)); !order.empty()) {
    std::byte* to = matrix->memory.get() + matrix->bytes() - order.size();
    context_.queue.upload(order, to);
    matrix->weights.column_order = reinterpret_cast<const std::int32_t*>(to);
  }
  return matrix;
}

void Packer::write(const MatrixSource& source, PackedMatrix& matrix, int first_panel) {
  const std::size_t size = matrix.panel_bytes();
  const int panels = divide_up(source.rows(), panel_rows);
  const int batch = std::min(panels, 16 * host_.pool.size());
  std::byte* const staging = staging_.take<std::byte>(batch * size)[0];
  std::vector<float> bounds(panels);
  for (int first = 0; first < panels; first += batch) {
    const int count = std::min(batch, panels - first);
    host_.pool.run(count, [&](int i, int thread) {
      const int row = (first + i) * panel_rows;
      const Panel panel{source, matrix.weights, row, std::min(panel_rows, source.rows() - row),
                        staging + i * size};
      std::memset(panel.memory, 0, size);
      switch (matrix.weights.arithmetic) {
        case Arithmetic::int8: pack_rotated(panel, host_.kernels, host_.scratch[thread]); break;
        case Arithmetic::f16: bounds[first + i] = pack_coded(panel); break;
        default: pack_floats(panel, host_.scratch[thread]);
      }
    });
    context_.queue.upload({staging, count * size},
                          matrix.memory.get() + (first_panel + first) * size);
  }
  const float largest = std::ranges::max(bounds);
  matrix.weights.codes.gain =
      std::isnormal(largest) ? std::ldexp(1.F, std::clamp(14 - std::ilogb(largest), -64, 64)) : 1;
}

}  // namespace weir::cuda
