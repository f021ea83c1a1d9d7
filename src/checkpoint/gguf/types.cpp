#include "checkpoint/gguf/types.h"

#include <algorithm>
#include <utility>

#include "checkpoint/damage.h"
#include "checkpoint/fp4.h"
#include "checkpoint/gguf/lattice.h"

namespace weir::checkpoint::gguf {
namespace {

using Byte = std::uint8_t;

// Most types interleave their fields: of each `run` bytes, the lowest `bits` bits are the first
// `run` fields, the next bits are the next fields, and so on. A non-zero `shift` adds the fields
// above bits that were spread before.
template <int bits, int run, int shift = 0>
void spread(const Byte* __restrict in, Byte* __restrict out, int count) {
  for (const Byte* end = out + count; out < end; in += run) {
    for (int low = 0; low < 8; low += bits, out += run) {
      for (int i = 0; i < run; ++i) {
        const int field = in[i] >> low & ((1 << bits) - 1);
        out[i] = shift == 0 ? field : out[i] | field << shift;
      }
    }
  }
}

// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL.
template <int bits, bool has_minimum>
void unpack_32(const Byte* in, const Block out) {
  *out.scale = half(in);
  if (has_minimum) *out.offset = -half(in + 2);
  in += has_minimum ? 4 : 2;
  spread<4, 16>(in + (bits == 5 ? 4 : 0), out.codes, 32);
  if (bits == 5) spread<1, 1, 4>(in, out.codes, 32);
}

void unpack_q8_0(const Byte* in, const Block out) {
  *out.scale = half(in);
  std::transform(in + 2, in + 34, out.codes, [](Byte value) { return value ^ 0x80; });
}

// Q1_0, Q2_0 and PQ2_0.
template <int bits, int count>
void unpack_in_order(const Byte* in, const Block out) {
  *out.scale = half(in);
  spread<bits, 1>(in + 2, out.codes, count);
}

void unpack_q2_k(const Byte* in, const Block out) {
  for (int i = 0; i < 16; ++i) {
    out.sub_scales[i] = in[i] & 15;
    out.sub_offsets[i] = in[i] >> 4;
  }
  spread<2, 32>(in + 16, out.codes, 256);
  *out.scale = half(in + 80);
  *out.offset = half(in + 82);
}

void unpack_q3_k(const Byte* in, const Block out) {
  spread<2, 32>(in + 32, out.codes, 256);
  spread<1, 32, 2>(in, out.codes, 256);
  spread<4, 8>(in + 96, out.sub_scales, 16);
  spread<2, 4, 4>(in + 104, out.sub_scales, 16);
  for (int i = 0; i < 16; ++i) out.sub_scales[i] -= 32;
  *out.scale = half(in + 108);
}

// Q4_K and Q5_K. Of eight 6-bit sub-scales and sub-offsets, the last four of each have their top
// bits above the first four.
template <int bits>
void unpack_k(const Byte* in, const Block out) {
  *out.scale = half(in);
  *out.offset = half(in + 2);
  for (int i = 0; i < 4; ++i) {
    const Byte scale = in[4 + i], offset = in[8 + i], rest = in[12 + i];
    out.sub_scales[i] = scale & 63;
    out.sub_offsets[i] = offset & 63;
    out.sub_scales[4 + i] = (rest & 15) | (scale >> 6) << 4;
    out.sub_offsets[4 + i] = rest >> 4 | (offset >> 6) << 4;
  }
  spread<4, 32>(in + (bits == 5 ? 48 : 16), out.codes, 256);
  if (bits == 5) spread<1, 32, 4>(in + 16, out.codes, 256);
}

void unpack_q6_k(const Byte* in, const Block out) {
  spread<4, 64>(in, out.codes, 256);
  spread<2, 32, 4>(in + 128, out.codes, 256);
  std::copy_n(in + 192, 16, out.sub_scales);
  *out.scale = half(in + 208);
}

void unpack_iq4_xs(const Byte* in, const Block out) {
  *out.scale = half(in);
  spread<4, 1>(in + 4, out.sub_scales, 8);
  spread<2, 1, 4>(in + 2, out.sub_scales, 8);
  for (int i = 0; i < 8; ++i) out.sub_scales[i] -= 32;
  spread<4, 16>(in + 8, out.codes, 256);
}

// TQ1_0 and PTQ1_0. A byte is a fraction of 256, whose digits in base 3 are the codes.
template <int count>
void unpack_base_3(const Byte* in, const Block out) {
  Byte* codes = out.codes;
  for (const auto& [run, digits] : {std::pair{count / 8, 5}, {count / 16, 5}, {count / 64, 4}}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < run; ++i) *codes++ = (in[i] * power & 255) * 3 >> 8;
    }
    in += run;
  }
  *out.scale = half(in);
}

void unpack_tq2_0(const Byte* in, const Block out) {
  spread<2, 32>(in, out.codes, 256);
  *out.scale = half(in + 64);
}

void unpack_mxfp4(const Byte* in, const Block out) {
  // 2^(byte - 128), since the levels are doubled. The two least are subnormal.
  *out.scale = std::bit_cast<float>(in[0] < 2 ? 0x200000U << in[0] : (in[0] - 1U) << 23);
  spread<4, 16>(in + 1, out.codes, 32);
}

void unpack_nvfp4(const Byte* in, const Block out) {
  // The scales have no sign, and NaN stands for zero.
  for (int i = 0; i < 4; ++i) out.sub_scales[i] = (in[i] & 0x7F) == 0x7F ? 0 : in[i] & 0x7F;
  spread<4, 8>(in + 4, out.codes, 64);
}

using Table = std::array<std::int8_t, 16>;
using Sub = Coding::SubScale;
constexpr auto minimum = Coding::Offset::minimum;

constexpr Table iq4_levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                              1,    13,   25,  38,  53,  69,  89,  113};

constexpr Coding tabled(Coding coding, const Table& table, FloatType scale_type = FloatType::f16) {
  coding.levels = Coding::Levels::table;
  coding.table = table;
  coding.scale_type = scale_type;
  return coding;
}

// A lattice type's points are spelt out, a code for each weight.
constexpr Coding lattice(std::string_view name, int bits, int group, const Table& table) {
  return tabled({name, bits, 0, group, 256, Sub::int8}, table, FloatType::f32);
}

// A coding is {name, bits, zero, group, span, sub-scale, offset}.
constexpr TensorType types[] = {
    {0, 1, 4, {"F32"}, nullptr, FloatType::f32},
    {1, 1, 2, {"F16"}, nullptr, FloatType::f16},
    {30, 1, 2, {"BF16"}, nullptr, FloatType::bf16},
    {2, 32, 18, {"Q4_0", 4, 8}, unpack_32<4, false>},
    {3, 32, 20, {"Q4_1", 4, 0, 32, 32, Sub::none, minimum}, unpack_32<4, true>},
    {6, 32, 22, {"Q5_0", 5, 16}, unpack_32<5, false>},
    {7, 32, 24, {"Q5_1", 5, 0, 32, 32, Sub::none, minimum}, unpack_32<5, true>},
    {8, 32, 34, {"Q8_0", 8, 128}, unpack_q8_0},
    {10, 256, 84, {"Q2_K", 2, 0, 16, 256, Sub::uint4, minimum}, unpack_q2_k},
    {11, 256, 110, {"Q3_K", 3, 4, 16, 256, Sub::int8}, unpack_q3_k},
    {12, 256, 144, {"Q4_K", 4, 0, 32, 256, Sub::int8, minimum}, unpack_k<4>},
    {13, 256, 176, {"Q5_K", 5, 0, 32, 256, Sub::int8, minimum}, unpack_k<5>},
    {14, 256, 210, {"Q6_K", 6, 32, 16, 256, Sub::int8}, unpack_q6_k},
    {20, 32, 18, tabled({"IQ4_NL"}, iq4_levels), unpack_32<4, false>},
    {23, 256, 136, tabled({"IQ4_XS", 4, 0, 32, 256, Sub::int8}, iq4_levels), unpack_iq4_xs},
    {34, 256, 54, {"TQ1_0", 2, 1, 32, 256}, unpack_base_3<256>},
    {35, 256, 66, {"TQ2_0", 2, 1, 32, 256}, unpack_tq2_0},
    {39, 32, 17, tabled({"MXFP4"}, doubled_e2m1, FloatType::bf16), unpack_mxfp4},
    {40, 64, 36, nvfp4_coding(false), unpack_nvfp4},
    {41, 128, 18, tabled({"Q1_0", 1, 0, 32, 128}, {-1, 1}), unpack_in_order<1, 128>},
    {42, 64, 18, {"Q2_0", 2, 1, 32, 64}, unpack_in_order<2, 64>},
    {142, 128, 34, {"PQ2_0", 2, 1, 32, 128}, unpack_in_order<2, 128>},
    {143, 128, 28, {"PTQ1_0", 2, 1, 32, 128}, unpack_base_3<128>},
    {43, 1, 1, {"FP8", 8, 0, 32, 256, Sub::none, {}, FloatType::f32, Coding::Levels::e4m3}},
    {19, 256, 50, lattice("IQ1_S", 3, 32, iq1_levels), unpack_iq1_s},
    {29, 256, 56, lattice("IQ1_M", 3, 16, iq1_levels), unpack_iq1_m},
    {16, 256, 66, lattice("IQ2_XXS", 3, 32, iq2_levels), unpack_iq2_xxs},
    {17, 256, 74, lattice("IQ2_XS", 3, 16, iq2_levels), unpack_iq2_xs},
    {22, 256, 82, lattice("IQ2_S", 3, 16, iq2_levels), unpack_iq2_s},
    {18, 256, 98, lattice("IQ3_XXS", 4, 32, iq3_xxs_levels), unpack_iq3_xxs},
    {21, 256, 110, lattice("IQ3_S", 4, 32, iq3_s_levels), unpack_iq3_s},
    {9, 32, 36, {"Q8_1"}},
    {15, 256, 292, {"Q8_K"}},
    {24, 1, 1, {"I8"}},
    {25, 1, 2, {"I16"}},
    {26, 1, 4, {"I32"}},
    {27, 1, 8, {"I64"}},
    {28, 1, 8, {"F64"}},
};

/// A loop for each type, with its blocks' code inlined.
template <std::size_t index>
[[gnu::flatten]] void unpack_row(const std::byte* bytes, int columns, CodedRow& row) {
  constexpr TensorType type = types[index];
  if constexpr (type.is_coded() && !type.is_fp8()) {
    const Block all{row.codes.data(), row.scales.data(), row.offsets.data(), row.sub_scales.data(),
                    row.sub_offsets.data()};
    const auto* in = reinterpret_cast<const Byte*>(bytes);
    for (int column = 0; column < columns; column += type.block_weights, in += type.block_bytes) {
      const int span = column / type.coding.span, group = column / type.coding.group;
      type.unpack(in, {all.codes + column, all.scale + span, all.offset + span,
                       all.sub_scales + group, all.sub_offsets + group});
    }
  }
}

constexpr auto row_unpackers = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array{unpack_row<index>...};
}
(std::make_index_sequence<std::size(types)>());

class BlockMatrix : public CodedSource {
 public:
  BlockMatrix(Location start, const TensorType& type, int rows, int columns, float factor)
      : CodedSource(rows, columns, type.coding),
        start_(std::move(start)),
        type_(type),
        form_{static_cast<std::size_t>(columns / type.block_weights) * type.block_bytes,
              row_unpackers[&type - types]},
        factor_(factor) {}

  std::optional<CompactForm> compact_form() const override {
    return type_.is_lattice() ? std::optional(form_) : std::nullopt;
  }

  void expect(int first_row, int count) const override {
    start_.expect(first_row, count, form_.row_bytes);
  }

  void read_compact(int first_row, std::span<std::byte> out) const override {
    start_.file->read(start_.offset + first_row * form_.row_bytes, out);
  }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const std::size_t size = form_.row_bytes;
    const auto bytes = std::make_unique_for_overwrite<std::byte[]>(out.size() * size);
    read_compact(first_row, {bytes.get(), out.size() * size});
    for (const std::byte* in = bytes.get(); CodedRow & row : out) {
      if (type_.is_fp8()) {
        std::memcpy(row.codes.data(), in, size);
        if (has_e4m3_nan({row.codes.data(), size}))
          damaged(name_of(start_.file->path()), " holds a NaN");
        std::ranges::fill(row.scales, factor_);
      } else if (type_.unpack == unpack_nvfp4) {
        std::ranges::fill(row.scales, nvfp4_scale(coding(), factor_));
      }
      form_.unpack(in, columns(), row);
      in += size;
    }
  }

 private:
  Location start_;
  const TensorType& type_;
  CompactForm form_;
  float factor_;
};

}  // namespace

const TensorType* find_type(std::uint32_t id) {
  const TensorType* found = std::ranges::find(types, id, &TensorType::id);
  return found == std::end(types) ? nullptr : found;
}

Source block_matrix(Location start, const TensorType& type, int rows, int columns, float factor) {
  return std::make_shared<BlockMatrix>(std::move(start), type, rows, columns, factor);
}

}  // namespace weir::checkpoint::gguf
