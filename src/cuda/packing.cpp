#include "cuda/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "cpu/formats/rotated.h"

namespace weir::cuda {
namespace {

using ops::WeightFormat;

static_assert(panel_rows == cpu::panel_rows && tile_rows == cpu::strip_rows);
static_assert(panel_rows == ops::repack_rows);

template <class T>
void put(std::byte* array, int index, T value) {
  std::memcpy(array + index * sizeof value, &value, sizeof value);
}

/// One panel of zeros, to be filled.
struct Panel {
  std::byte* tile(int row, int column) const {
    return memory + (column / block_columns * panel_tiles + row / tile_rows) * weights.tile_bytes;
  }

  std::byte* slice(int row, int column) const {
    return tile(row, column) + column % block_columns / slice_columns * slice_bytes(bits());
  }

  /// What follows a tile's slices.
  std::byte* tail(int row, int column) const {
    return tile(row, column) + block_slices * slice_bytes(bits());
  }

  int bits() const { return weights.reader.bits; }
  void put_row_scale(int row, float scale) const { put(memory + weights.row_scales(), row, scale); }

  const MatrixSource& source;
  const Weights& weights;
  int first_row;
  int rows;
  std::byte* memory;
};

/// The larger magnitude, with a NaN above every number.
float larger(float a, float b) {
  const auto bits = [](float x) { return std::bit_cast<std::uint32_t>(std::abs(x)); };
  return std::bit_cast<float>(std::max(bits(a), bits(b)));
}

/// Returns the terms that are not all zeros.
int pack_floats(const Panel& panel, cpu::Scratch& scratch) {
  const int width = panel.source.columns();
  const auto [values] = scratch.take(panel.rows * width);
  panel.source.read(panel.first_row, {values, static_cast<std::size_t>(panel.rows * width)});
  const int terms = panel.bits() / 16;
  const int padded = panel.weights.reader.blocks() * block_columns;
  int used = 1;
  for (int i = 0; i < panel.rows * terms; ++i) {
    float* rest = values + i / terms * width;
    std::uint16_t seen = 0;
    for (int column = 0; column < width; ++column) {
      const BF16 rounded = round_to<BF16>(rest[column]);
      put(panel.memory, i * padded + column, rounded);
      rest[column] -= to_float(rounded);
      seen |= rounded.bits;
    }
    if (seen) used = std::max(used, i % terms + 1);
  }
  return used;
}

/// One row of one block, from the processor's strip, with `unit` as the row's scale.
void move_rotated(const Panel& panel, int row, int first, int columns, const std::byte* strip,
                  float unit) {
  const int bits = panel.bits();
  const int r = row % tile_rows;
  const int g = r / 2;
  const auto& scales = *reinterpret_cast<const cpu::StripScales*>(strip);
  std::byte* tail = panel.tail(row, first);
  put(tail + block_groups * tile_rows, r, unit == 0 ? 0 : scales.block[r] / unit);
  const std::byte* line = strip + sizeof scales + r * sizeof(Word);
  for (int group = 0; group < columns / group_columns; ++group) {
    put(tail, (group / 2 * 8 + g) * 4 + group % 2 * 2 + r % 2, scales.group[group][r]);
    std::byte* slice = panel.slice(row, first + group * group_columns);
    for (int i = 0; i < bits; ++i, line += cpu::line_bytes) {
      Word word = 0;
      std::memcpy(&word, line, sizeof word);
      if (bits == 4) {
        put(slice, (g * 4 + i) * 4 + group % 2 * 2 + r % 2, word ^ 0x88888888);
      } else {
        put(slice, (group % 2 * warp_size + g * 4 + i / 2) * 4 + i % 2 * 2 + r % 2, word);
      }
    }
  }
}

void pack_rotated(const Panel& panel, const cpu::Kernels& kernels, cpu::Scratch& scratch) {
  const int bits = panel.bits();
  const std::byte* strips =
      cpu::rotated_strips(kernels, panel.source, bits, panel.first_row, scratch);
  const int width = round_up(panel.source.columns(), rotation_columns);
  const auto for_strips = [&](const auto& visit) {
    const std::byte* block = strips;
    for (int first = 0; first < width; first += block_columns) {
      const int columns = std::min(block_columns, width - first);
      for (int row = 0; row < panel.rows; ++row) {
        visit(row, first, columns, block + row / tile_rows * cpu::strip_bytes(bits, columns));
      }
      block += panel_tiles * cpu::strip_bytes(bits, columns);
    }
  };

  std::array<float, panel_rows> units{};
  for_strips([&](int row, int, int columns, const std::byte* strip) {
    const auto& scales = *reinterpret_cast<const cpu::StripScales*>(strip);
    for (int group = 0; group < columns / group_columns; ++group) {
      const float step = scales.block[row % tile_rows] * scales.group[group][row % tile_rows];
      units[row] = larger(units[row], step * (bits == 4 ? 8.F / 127 : 1));
    }
  });
  for_strips([&](int row, int first, int columns, const std::byte* strip) {
    move_rotated(panel, row, first, columns, strip, units[row]);
  });
  for (int row = 0; row < panel.rows; ++row) panel.put_row_scale(row, units[row]);
}

/// The 16 codes that one lane has of one row.
void pack_lane(std::byte* slice, const CodeForm& form, int lane, int row,
               const std::uint8_t* codes) {
  const int bits = form.bits;
  if (bits == 8) {
    std::memcpy(slice + (row * warp_size + lane) * 16, codes, 16);
    return;
  }
  std::uint64_t major = 0;  // Two of the lane's four words of nibbles.
  std::uint64_t minor = 0;
  for (int c = 0; c < 16; ++c) {
    const int shift = 4 * nibble_of(c, form);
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

int zero_of(const Coding& coding) {
  return coding.levels == Coding::Levels::table ? 128 : coding.zero;
}

/// A span's scale and offset as the kernels use them, before the row's gain.
std::array<float, 2> line_of(const Coding& coding, const CodedRow& coded, int column) {
  using enum Coding::SubScale;
  float scale = coded.scales[column / coding.span];
  if (coding.sub_scale == e4m3_divided && scale != 0) scale = 1 / scale;
  if (coding.sub_scale == e4m3 || coding.sub_scale == e4m3_divided)
    scale /= Codes::e4m3_sub_scale_unit;
  const float offset = coded.offsets[column / coding.span];
  if (coding.has_sub_offsets())
    return {scale, -offset * (Codes::level_unit / Codes::sub_offset_unit)};
  const float lowest = coding.offset == Coding::Offset::zero_point
                           ? (zero_of(coding) + offset) * scale
                           : zero_of(coding) * scale + offset;
  return {scale, -lowest * Codes::level_unit};
}

/// A power of two brings the row's largest step to the top of f16's range.
void pack_scales(const Panel& panel, const Coding& coding, const CodedRow& coded, int row) {
  const CodeForm& form = panel.weights.codes.form;
  const int width = panel.source.columns();
  const int span = block_columns / form.spans;
  float largest = 0;
  for (int column = 0; column < width; column += span) {
    for (const float value : line_of(coding, coded, column)) largest = larger(largest, value);
  }
  for (int group = 0; group < form.groups * panel.weights.reader.blocks(); ++group) {
    const int column = group * coding.group;
    const int sub = column < width ? coded.sub_scales[group] : 0;
    largest = larger(largest, coding.step(coded.scales[column / coding.span], sub));
    const int at = group % form.groups * tile_rows + row % tile_rows;
    put<std::uint8_t>(panel.tile(row, column) + form.sub_scales(), at,
                      form.sub_scale == CodeForm::SubScale::int8 ? sub ^ 0x80
                      : form.sub_scale == CodeForm::SubScale::uint4
                          ? sub | coded.sub_offsets[group] << 4
                          : sub);
    if (form.has_sub_offsets())
      put(panel.tile(row, column) + form.sub_offsets(), at, coded.sub_offsets[group]);
  }

  const float gain =
      std::isnormal(largest) ? std::ldexp(1.F, std::clamp(14 - std::ilogb(largest), -64, 64)) : 1;
  for (int column = 0; column < width; column += span) {
    const auto [scale, offset] = line_of(coding, coded, column);
    const int at = column % block_columns / span * tile_rows + row % tile_rows;
    put(panel.tile(row, column) + form.scales(), at, round_to<F16>(scale * gain));
    if (form.offset == CodeForm::Offset::zero) continue;
    put(panel.tile(row, column) + form.offsets(), at, round_to<F16>(offset * gain));
  }
  const bool floats = form.levels == CodeForm::Levels::e4m3;
  panel.put_row_scale(row, 1 / gain / (floats ? Codes::e4m3_level_unit : Codes::level_unit));
}

void pack_coded(const Panel& panel) {
  const CodedSource& source = *panel.source.coded();
  std::vector rows(panel.rows, CodedRow(source.coding(), source.columns()));
  source.read_codes(panel.first_row, rows);
  for (int row = 0; row < panel.rows; ++row) {
    pack_scales(panel, source.coding(), rows[row], row);
    for (int column = 0; column < source.columns(); column += 16) {
      pack_lane(panel.slice(row, column), panel.weights.codes.form,
                row % tile_rows / 2 * 4 + column % slice_columns / 16, row % 2,
                &rows[row].codes[column]);
    }
  }
}

CodeForm form_of(const Coding& coding) {
  using Sub = Coding::SubScale;
  const bool has_subs = coding.sub_scale != Sub::none;
  const int spans = block_columns / coding.span;
  return {.bits = static_cast<std::uint8_t>(coding.bits),
          // Whole rows with one scale take the decoders for groups of 128.
          .spans = static_cast<std::uint8_t>(has_subs ? spans : std::max(spans, 2)),
          .groups = static_cast<std::uint8_t>(has_subs ? block_columns / coding.group : 0),
          .sub_scale = !has_subs                        ? CodeForm::SubScale::none
                       : coding.sub_scale == Sub::int8  ? CodeForm::SubScale::int8
                       : coding.sub_scale == Sub::uint4 ? CodeForm::SubScale::uint4
                                                        : CodeForm::SubScale::e4m3,
          .offset = coding.has_sub_offsets()                ? CodeForm::Offset::scaled
                    : coding.offset == Coding::Offset::none ? CodeForm::Offset::zero
                                                            : CodeForm::Offset::stored,
          .levels = coding.levels == Coding::Levels::table  ? CodeForm::Levels::table
                    : coding.levels == Coding::Levels::e4m3 ? CodeForm::Levels::e4m3
                                                            : CodeForm::Levels::linear};
}

Codes describe_codes(const Coding& coding) {
  Codes codes{.zero = (0x8000U | zero_of(coding)) * 0x10001, .form = form_of(coding)};
  codes.decoder = std::ranges::find(compiled_forms, codes.form) - compiled_forms;
  for (int i = 0; i < 16; ++i) {
    codes.table[i / 4] |= static_cast<Word>(coding.table[i] + 128) << i % 4 * 8;
  }
  return codes;
}

}  // namespace

PackedMatrix::PackedMatrix(const MatrixSource& source, WeightFormat chosen)
    : Matrix(source.rows(), source.columns()), format(chosen) {
  Reader& reader = weights.reader;
  weights.rows = rows;
  reader.columns = columns;
  if (format == WeightFormat::imported) {
    weights.codes = describe_codes(source.coded()->coding());
    reader.arithmetic = Arithmetic::f16;
    reader.bits = weights.codes.form.bits;
    weights.tile_bytes = weights.codes.form.tile_bytes();
    basis = source.coded()->basis();
    constexpr int widest = product_warps * block_columns;
    if (const int block = basis.rotation ? basis.rotation->block : widest;
        block < rotation_columns || block > widest) {
      fail(ErrorKind::bad_model, "on a GPU, rotated weights have blocks of ", rotation_columns,
           " to ", widest, " columns, and this model's have ", block, "; use --device cpu");
    }
  } else if (format == WeightFormat::q4 || format == WeightFormat::q8) {
    reader.arithmetic = Arithmetic::int8;
    reader.bits = format == WeightFormat::q4 ? 4 : 8;
    weights.tile_bytes = rotated_tile_bytes(reader.bits);
  } else {
    const FloatType type = format == WeightFormat::bf16 ? FloatType::bf16 : source.exact_type();
    reader.arithmetic = format == WeightFormat::bf16 ? Arithmetic::bf16 : Arithmetic::split;
    reader.bits = type == FloatType::bf16 ? 16 : type == FloatType::f16 ? 32 : 48;
    weights.tile_bytes = block_slices * slice_bytes(reader.bits);
  }
}

std::size_t PackedMatrix::panel_bytes() const {
  return divide_up(rows, panel_rows) * weights.panel_bytes();
}

std::size_t PackedMatrix::basis_bytes() const {
  return basis.order.size() * sizeof(int) + (basis.rotation ? columns / 8 : 0);
}

bool PackedMatrix::shares_input(const PackedMatrix& other) const {
  return weights.reader.arithmetic == other.weights.reader.arithmetic && columns == other.columns &&
         basis == other.basis;
}

ops::Placement place(const MatrixSource& source, WeightFormat format) {
  constexpr const char* kernels[] = {"cuda/int8", "cuda/f16", "cuda/bf16", "cuda/f32"};
  const PackedMatrix matrix(source, format);
  return {.bytes = matrix.bytes(),
          .type = std::string(format == WeightFormat::imported ? source.stored_type()
                              : format == WeightFormat::exact  ? to_string(source.exact_type())
                              : format == WeightFormat::bf16   ? "bf16"
                              : format == WeightFormat::q4     ? "q4"
                                                               : "q8"),
          .kernel = kernels[static_cast<int>(matrix.weights.reader.arithmetic)],
          // Exact products have no kernel for prefill, which a router does not miss.
          .tuned = format != WeightFormat::exact || source.rows() <= steering_rows};
}

std::unique_ptr<PackedMatrix> Packer::pack(const MatrixSource& source, WeightFormat format) {
  auto matrix = std::make_unique<PackedMatrix>(source, format);
  matrix->memory = context_.allocate_in_heap(matrix->bytes());
  matrix->weights.data = matrix->memory.get();
  write(source, *matrix, 0);
  write_basis(*matrix, matrix->memory.get() + matrix->panel_bytes());
  return matrix;
}

std::unique_ptr<PackedMatrix> Packer::defer(const Source& source, WeightFormat format) {
  auto matrix = std::make_unique<PackedMatrix>(*source, format);
  matrix->deferred = source;
  if (matrix->basis_bytes() > 0) matrix->memory = context_.allocate_in_heap(matrix->basis_bytes());
  write_basis(*matrix, matrix->memory.get());
  return matrix;
}

void Packer::write_basis(PackedMatrix& matrix, std::byte* to) {
  if (const auto order = std::as_bytes(std::span(matrix.basis.order)); !order.empty()) {
    context_.queue.upload(order, to);
    matrix.weights.reader.column_order = reinterpret_cast<const std::int32_t*>(to);
    to += order.size();
  }
  if (!matrix.basis.rotation) return;
  std::vector<Word> signs(matrix.columns / 32);
  for (int column = 0; column < matrix.columns; ++column)
    signs[column / 32] |= Word{matrix.basis.rotation->signs[column] < 0} << column % 32;
  context_.queue.upload(std::as_bytes(std::span(signs)), to);
  matrix.signs = reinterpret_cast<const Word*>(to);
}

void Packer::write(const MatrixSource& source, const PackedMatrix& matrix, int first_panel) {
  auto* const to =
      const_cast<std::byte*>(matrix.weights.data) + first_panel * matrix.weights.panel_bytes();
  make_panels(source, matrix, [&](std::span<const std::byte> panels, std::size_t offset) {
    context_.queue.upload(panels, to + offset);
  });
}

void Packer::write_to_host(const PackedMatrix& matrix, std::byte* to) {
  make_panels(*matrix.deferred, matrix, [&](std::span<const std::byte> panels, std::size_t offset) {
    std::ranges::copy(panels, to + offset);
  });
}

void Packer::make_panels(const MatrixSource& source, const PackedMatrix& matrix, const Sink& sink) {
  const std::size_t size = matrix.weights.panel_bytes();
  const int panels = divide_up(source.rows(), panel_rows);
  const int batch = std::min(panels, 16 * host_.pool.size());
  std::byte* const staging = staging_.take<std::byte>(batch * size)[0];
  std::vector<int> terms(panels);
  for (int first = 0; first < panels; first += batch) {
    const int count = std::min(batch, panels - first);
    host_.pool.run(count, [&](int i, int thread) {
      const int row = (first + i) * panel_rows;
      const Panel panel{source, matrix.weights, row, std::min(panel_rows, source.rows() - row),
                        staging + i * size};
      std::memset(panel.memory, 0, size);
      switch (matrix.weights.reader.arithmetic) {
        case Arithmetic::int8: pack_rotated(panel, host_.kernels, host_.scratch[thread]); break;
        case Arithmetic::f16: pack_coded(panel); break;
        default: terms[first + i] = pack_floats(panel, host_.scratch[thread]);
      }
    });
    sink({staging, count * size}, first * size);
  }
  matrix.weights.terms = std::max(matrix.weights.terms, std::ranges::max(terms));
}

}  // namespace weir::cuda
