// How weights that were quantised elsewhere lie in memory: the panels, blocks and strips of
// layouts.h, holding a CodedSource's codes and scales unchanged, and braided.
//
// Such weights cannot be rotated, so activations take a scale for each 32 columns, and each group
// of a row is added to its output in f32:
//
//   out = fma(Σ (level + bias) · input code, step · input scale, out)
//   out = fma(-offset or -bias · step, input scale · Σ input code, out)
//
// Signed levels with no offset skip the second line.
// The bias makes small levels unsigned, which is what the processors' 8-bit products want.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/layouts.h"
#include "weights/coded_source.h"

namespace weir::cpu {

/// What a kernel must know when it is compiled.
struct CodeForm {
  enum Levels {
    plain,   ///< A code is level + bias already, or a signed level if it has 8 bits.
    narrow,  ///< A table gives level + bias, which is below 32.
    wide,    ///< A table gives a signed level, with no bias.
  };

  int bits;
  int group;
  Levels levels = plain;
  Coding::SubScale sub_scale = Coding::SubScale::none;
  Coding::Offset offset = Coding::Offset::none;

  constexpr bool is_signed() const { return levels == wide || bits == 8; }
  /// Whether a group also adds a multiple of its inputs' sum.
  constexpr bool has_lift() const { return !is_signed() || offset != Coding::Offset::none; }
  bool operator==(const CodeForm&) const = default;
};

namespace forms {

using enum CodeForm::Levels;
using enum Coding::SubScale;
constexpr auto minimum = Coding::Offset::minimum;
constexpr auto zero_point = Coding::Offset::zero_point;

/// Those that the formats need.
constexpr CodeForm all[] = {
    {4, 32},                           // Q4_0, symmetric INT4
    {4, 16},                           // Symmetric INT4
    {4, 32, plain, none, minimum},     // Q4_1
    {4, 32, plain, int8, minimum},     // Q4_K
    {4, 32, plain, none, zero_point},  // AWQ, GPTQ, INT4
    {4, 16, plain, none, zero_point},  // Likewise
    {5, 32},                           // Q5_0
    {5, 32, plain, none, minimum},     // Q5_1
    {5, 32, plain, int8, minimum},     // Q5_K
    {6, 16, plain, int8},              // Q6_K
    {8, 32},                           // Q8_0, symmetric INT8
    {8, 32, plain, none, zero_point},  // GPTQ8, INT8
    {3, 16, plain, int8},              // Q3_K
    {2, 16, plain, uint4, minimum},    // Q2_K
    {2, 32},                           // TQ1_0, TQ2_0, Q2_0
    {1, 32, narrow},                   // Q1_0
    {4, 32, narrow},                   // MXFP4
    {4, 32, narrow, int8},             // IQ3_S
    {4, 16, narrow, e4m3},             // NVFP4
    {4, 16, narrow, e4m3_divided},     // Likewise
    {4, 32, wide},                     // IQ4_NL
    {4, 32, wide, int8},               // IQ4_XS, IQ3_XXS
    {3, 32, wide, int8},               // IQ1_S, IQ2_XXS
    {3, 16, wide, int8},               // IQ1_M, IQ2_XS, IQ2_S
};
constexpr int count = sizeof all / sizeof(CodeForm);

}  // namespace forms

/// Each 32 columns of a strip take `bits` lines of [row][4] bytes. A code's low 8, 4, 2 or 1 bits
/// are in a first plane, and any others in a second. A plane of w bits has w lines, and the quads
/// of four columns fill a line's bytes from the lowest bits up before they start the next.
struct CodePlane {
  int bits;
  int first;  ///< Both its first line, and its lowest bit in a code.

  [[gnu::always_inline]] constexpr int line(int quad) const { return first + quad * bits / 8; }
  [[gnu::always_inline]] constexpr int shift(int quad) const { return quad * bits % 8; }
  /// Its bits of four codes, one in each byte.
  [[gnu::always_inline]] constexpr std::int32_t mask() const {
    return static_cast<std::int32_t>((((1U << bits) - 1) << first) * 0x01010101U);
  }
};

[[gnu::always_inline]] constexpr CodePlane low_plane(int bits) {
  return {bits == 8 ? 8 : bits >= 4 ? 4 : bits >= 2 ? 2 : 1, 0};
}

[[gnu::always_inline]] constexpr CodePlane high_plane(int bits) {
  return {bits - low_plane(bits).bits, low_plane(bits).bits};
}

/// Where the parts of one strip of one block begin. The scales come first. They and the offsets are
/// [span][16], in their type and in f16; the sub-scales and sub-offsets are [group][16] bytes, and
/// share a byte, the sub-scale low, if they have four bits.
struct StripMap {
  int columns;  ///< Padded to a multiple of 32.
  int offsets;
  int sub_scales;
  int sub_offsets;
  int codes;
  int bytes;
};

/// One matrix's panels.
struct ImportedFormat {
  int form;  ///< In `forms::all`.
  int span;
  FloatType scale_type;
  float bias;
  std::int8_t table[16];  ///< With the bias added.
  StripMap whole;
  StripMap last;
};

/// One token's block of activations for imported weights.
struct alignas(32) GroupedBlock {
  std::int8_t codes[block_columns];  ///< In -127..127.
  float scales[block_groups];
  float sums[block_groups];           ///< scale · Σ codes, of each 32 columns,
  float half_sums[2 * block_groups];  ///< and of each 16.
  /// -128 · Σ codes of each 16, which makes up for multiplying with level + 128.
  std::int32_t corrections[2 * block_groups];
};

}  // namespace weir::cpu
