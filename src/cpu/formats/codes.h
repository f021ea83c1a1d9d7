// Panels of integer codes: Weir's own q8 and q4, and a CodedSource's codes and scales unchanged.
//
// q8 and q4 are rotated, and have the arithmetic of weights/rotated_source.h. Imported weights
// cannot be, so activations take a scale for each 32 columns, and each group of a row is added to
// its output in f32:
//
//   out = fma(Σ level · input code, step · input scale, out)
//   out = fma(-offset, input scale · Σ input code, out)        if there are offsets
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/formats/panel.h"
#include "weights/coded_source.h"

namespace weir::cpu {

constexpr int quad_columns = 4;  ///< What an 8-bit product adds into one lane.
constexpr int group_quads = group_columns / quad_columns;

/// The largest code of an activation that meets small codes. Others go up to 127.
constexpr int small_input_limit = 120;

/// Ternary weights that their file has rotated take one activation scale for a block, as q4 does,
/// and are summed in 16 bits over so many columns.
constexpr int ternary_columns = 128;
constexpr int ternary_groups = ternary_columns / group_columns;

/// What a kernel must know when it is compiled.
struct CodeForm {
  enum Levels {
    plain,   ///< A code is level + bias, or a signed level if it has 8 bits.
    narrow,  ///< A table gives level + bias, which is below 32.
    wide,    ///< A table gives a signed level.
  };

  int bits;
  int group;
  Levels levels = plain;
  Coding::SubScale sub_scale = Coding::SubScale::none;
  Coding::Offset offset = Coding::Offset::none;
  bool rotated = false;
  bool ternary = false;  ///< An integer sum runs over `ternary_columns`.

  constexpr bool is_signed() const { return levels == wide || bits == 8; }
  constexpr bool has_offset() const { return offset != Coding::Offset::none; }
  /// Whether a code less 8, added to an input of at most `small_input_limit`, fits a byte.
  constexpr bool is_small() const { return levels == plain && bits <= 4 && group == group_columns; }
  bool operator==(const CodeForm&) const = default;
};

namespace forms {

using enum CodeForm::Levels;
using enum Coding::SubScale;
constexpr auto minimum = Coding::Offset::minimum;
constexpr auto zero_point = Coding::Offset::zero_point;

/// Those that the formats need.
constexpr CodeForm all[] = {
    {4, 32, plain, int8, {}, true},         // q4
    {8, 32, plain, int8, {}, true},         // q8
    {4, 32},                                // Q4_0, symmetric INT4
    {4, 16},                                // Symmetric INT4
    {4, 32, plain, none, minimum},          // Q4_1
    {4, 32, plain, int8, minimum},          // Q4_K
    {4, 32, plain, none, zero_point},       // AWQ, GPTQ, INT4
    {4, 16, plain, none, zero_point},       // Likewise
    {5, 32},                                // Q5_0
    {5, 32, plain, none, minimum},          // Q5_1
    {5, 32, plain, int8, minimum},          // Q5_K
    {6, 16, plain, int8},                   // Q6_K
    {8, 32},                                // Q8_0, symmetric INT8
    {8, 32, plain, none, zero_point},       // GPTQ8, INT8
    {3, 16, plain, int8},                   // Q3_K
    {2, 16, plain, uint4, minimum},         // Q2_K
    {2, 32},                                // TQ1_0, TQ2_0, Q2_0
    {2, 32, plain, none, {}, false, true},  // Likewise, PQ2_0 and PTQ1_0, in a rotated basis
    {1, 32, narrow},                        // Q1_0
    {4, 32, narrow},                        // MXFP4
    {4, 32, narrow, int8},                  // IQ3_S
    {4, 16, narrow, e4m3},                  // NVFP4
    {4, 16, narrow, e4m3_divided},          // Likewise
    {4, 32, wide},                          // IQ4_NL
    {4, 32, wide, int8},                    // IQ4_XS, IQ3_XXS
    {3, 32, wide, int8},                    // IQ1_S, IQ2_XXS
    {3, 16, wide, int8},                    // IQ1_M, IQ2_XS, IQ2_S
};
constexpr int count = sizeof all / sizeof(CodeForm);

}  // namespace forms

/// Each 32 columns of a panel take `bits` slices of [row][4] bytes. A code's low 8, 4, 2 or 1 bits
/// are in a first plane, and any others in a second. A plane of w bits has w slices, and the quads
/// of four columns fill a slice's bytes from the lowest bits up before they start the next.
struct CodePlane {
  int bits;
  int first;  ///< Both its first slice, and its lowest bit in a code.

  [[gnu::always_inline]] constexpr int slice(int quad) const { return first + quad * bits / 8; }
  [[gnu::always_inline]] constexpr int shift(int quad) const { return quad * bits % 8; }
  /// Its bits of four codes, one in each byte.
  [[gnu::always_inline]] constexpr std::uint32_t mask() const {
    return (((1U << bits) - 1) << first) * 0x01010101U;
  }
};

[[gnu::always_inline]] constexpr CodePlane low_plane(int bits) {
  return {bits == 8 ? 8 : bits >= 4 ? 4 : bits >= 2 ? 2 : 1, 0};
}

[[gnu::always_inline]] constexpr CodePlane high_plane(int bits) {
  return {bits - low_plane(bits).bits, low_plane(bits).bits};
}

constexpr int slice_bytes = panel_rows * quad_columns;

/// How slices are dealt out to strands. Every 32 columns start on the first, so a kernel knows a
/// slice's strand when it is compiled.
struct Strands {
  int count;
  int slices;  ///< Of each, for 32 columns.

  [[gnu::always_inline]] constexpr explicit Strands(int bits)
      : count(bits > 5 ? bits / 2 : bits), slices(bits / count) {}

  [[gnu::always_inline]] std::byte* locate(const Panel& panel, int group, int slice) const {
    return panel.codes + group * panel.step + slice / slices * panel.distance +
           slice % slices * slice_bytes;
  }

  /// `prefetch_lead`, in groups of 32 columns.
  [[gnu::always_inline]] constexpr int lead() const {
    return prefetch_lead / (count * slices * slice_bytes);
  }
};

/// Where the parts of a block's plain bytes begin. The scales come first. They and the offsets are
/// [span][32], in their type and in f16; the sub-scales and sub-offsets are [group][32] bytes, and
/// share a byte, the sub-scale low, if they have four bits.
struct ScaleMap {
  int offsets;
  int sub_scales;
  int sub_offsets;
  int bytes;
};

/// One matrix's panels.
struct CodeFormat {
  int form;  ///< In `forms::all`.
  int span;
  FloatType scale_type;
  int bias;               ///< Makes small levels unsigned, as the processors' products want them.
  std::int8_t table[16];  ///< With the bias added.
  ScaleMap map;
};

/// One strip of one block of q8 or q4, as rounding leaves it. Its half of each slice follows: at 8
/// bits, signed codes in -127..127, and at 4, code + 8.
struct StripScales {
  float block[strip_rows];
  std::int8_t group[block_groups][strip_rows];
};

[[gnu::always_inline]] constexpr std::size_t strip_bytes(int bits, int columns) {
  return sizeof(StripScales) + strip_rows * columns * bits / 8;
}

}  // namespace weir::cpu
