// How packed weights lie in memory.
//
// A matrix is cut into panels of 32 rows, a panel into blocks of 256 columns, a block into two
// tiles of 16 rows, and a tile into slices of 64 columns. The last panel and the last block are
// filled up with zeros. A quantised slice is stored as the warp's lanes will hold it for the tensor
// cores: lane 4g + t has the tile's rows 2g and 2g + 1. After a quantised panel's blocks comes an
// f32 scale for each of its rows, which keeps all other scales in a known range.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/integers.h"
#include "cuda/kernels/words.h"
#include "weights/rotation.h"

namespace weir::cuda {

constexpr int tile_rows = 16;
constexpr int panel_tiles = 2;
constexpr int panel_rows = panel_tiles * tile_rows;
constexpr int slice_columns = 64;
constexpr int block_slices = block_columns / slice_columns;

/// A router, or the delta rule's gates, has no more. Its whole matrix fits the L2 cache.
constexpr int steering_rows = 1024;

/// The arithmetic of a product, which has its own form of the activations.
enum class Arithmetic : std::uint8_t {
  /// q4 and q8. A lane has columns 8t to 8t + 7 of both groups of a slice. At 8 bits, a slice is
  /// [group][lane][half of the eight][row] words. At 4 bits it is [lane][group][row], with signed
  /// nibbles, the first half in the low ones. After the slices come the group scales,
  /// [slice][g][group][row], and each row's block scale. A code times both is within ±127.
  int8,
  /// Imported codes, which become f16 in registers. A lane has columns 16t to 16t + 15, so one
  /// scale serves each of its rows. See CodeForm.
  f16,
  /// Plain rows, which cuBLASLt can read too. A lane has the same columns as for `int8`.
  bf16,
  /// As bf16, but each number is the sum of up to three, which is exact. A row is [term][column].
  split,
};

constexpr bool is_quantised(Arithmetic arithmetic) { return arithmetic < Arithmetic::bf16; }

constexpr int slice_bytes(int bits) { return tile_rows * slice_columns * bits / 8; }

/// How an imported format is stored. A lane's 32 codes are eight words of four, [row][4]. At 8 bits
/// a slice is [row][lane][4] of those. Other codes are cut into planes of 4, 2 and 1 bits, from the
/// lowest bits up, each [lane][its bits] words; `nibble_of` says where a code goes in them.
///
/// After the slices come [span][row] scales and offsets, as f16s, and [group][row] sub-scales and
/// sub-offsets, as bytes.
struct CodeForm {
  enum class Levels : std::uint8_t { linear, table, e4m3 };
  enum class SubScale : std::uint8_t { none, int8, uint4, e4m3 };
  enum class Offset : std::uint8_t {
    zero,    ///< Codes::zero times the step.
    stored,  ///< For each span.
    scaled,  ///< That, times each group's sub-offset, which `uint4` keeps beside the sub-scale.
  };

  std::uint8_t bits;
  std::uint8_t spans;       ///< In a block.
  std::uint8_t groups = 0;  ///< Likewise, if there are sub-scales.
  SubScale sub_scale = SubScale::none;
  Offset offset = Offset::zero;
  Levels levels = Levels::linear;

  bool operator==(const CodeForm&) const = default;

  constexpr bool has_sub_offsets() const {
    return offset == Offset::scaled && sub_scale != SubScale::uint4;
  }

  // Where each begins in a tile.
  constexpr int scales() const { return block_slices * slice_bytes(bits); }
  constexpr int offsets() const { return scales() + spans * tile_rows * 2; }
  constexpr int sub_scales() const {
    return offsets() + (offset == Offset::zero ? 0 : spans * tile_rows * 2);
  }
  constexpr int sub_offsets() const { return sub_scales() + groups * tile_rows; }
  constexpr int tile_bytes() const {
    return sub_offsets() + (has_sub_offsets() ? groups * tile_rows : 0);
  }
};

/// These have decoders of their own. Any other form takes one that branches as it goes.
constexpr CodeForm compiled_forms[] = {
    {4, 1, 8, CodeForm::SubScale::int8, CodeForm::Offset::scaled},      // Q4_K
    {5, 1, 8, CodeForm::SubScale::int8, CodeForm::Offset::scaled},      // Q5_K
    {6, 1, 16, CodeForm::SubScale::int8},                               // Q6_K
    {3, 1, 16, CodeForm::SubScale::int8},                               // Q3_K
    {8, 8},                                                             // Q8_0
    {4, 8},                                                             // Q4_0
    {4, 2},                                                             // GPTQ
    {4, 2, 0, {}, CodeForm::Offset::stored},                            // AWQ
    {4, 8, 0, {}, {}, CodeForm::Levels::table},                         // IQ4_NL, MXFP4
    {4, 1, 8, CodeForm::SubScale::int8, {}, CodeForm::Levels::table},   // IQ4_XS, IQ3_S, IQ3_XXS
    {4, 1, 16, CodeForm::SubScale::e4m3, {}, CodeForm::Levels::table},  // NVFP4
    {8, 2, 0, {}, {}, CodeForm::Levels::e4m3},                          // FP8
    {2, 2},                                                             // Ternary
};

constexpr int largest_block_bytes =
    panel_tiles * CodeForm{8, 16, 0, {}, CodeForm::Offset::stored}.tile_bytes();
constexpr int compiled_form_count = sizeof compiled_forms / sizeof(CodeForm);

/// A whole number n below 2,048 is also the f16 n · 2⁻²⁴. So a mask makes a code an f16, and one
/// fused multiply-add a weight. The row's scale makes up for the factor, as it does for these:
struct Codes {
  static constexpr float level_unit = 0x1p-24F;
  static constexpr float e4m3_level_unit = 0x1p-8F;
  static constexpr float e4m3_sub_scale_unit = 0x1p7F;
  static constexpr float sub_offset_unit = 0x1p-20F;

  Word table[4];         ///< Levels, plus 128.
  Word zero;             ///< Minus the level that stands for 0, as a pair of such f16s.
  std::uint8_t decoder;  ///< Its place among the compiled forms, or past them.
  CodeForm form;
};

/// Whether a word of nibbles becomes pairs of f16s with no bytes in between.
constexpr bool has_nibble_pairs(const CodeForm& form) {
  return form.bits <= 4 && form.levels == CodeForm::Levels::linear;
}

/// Of the 16 nibbles of a row in a lane's two words, the one for its code `code`.
constexpr int nibble_of(int code, const CodeForm& form) {
  if (form.levels == CodeForm::Levels::table) return code;
  const int i = code % 8;
  return code - i + (has_nibble_pairs(form) ? i / 2 + i % 2 * 4 : i % 4 * 2 + i / 4);
}

/// What a matrix asks of its input.
struct Reader {
  const std::int32_t* column_order;  ///< The input column that each column meets; null if its own.
  int columns;
  Arithmetic arithmetic;
  std::uint8_t bits;  ///< For each weight, without the scales.

  constexpr int blocks() const { return divide_up(columns, block_columns); }
};

/// A packed matrix.
struct Weights {
  Reader reader;
  const std::byte* data;
  int rows;
  int tile_bytes;
  Codes codes;
  int terms;  ///< Of `split`: any later ones are all zeros, as in f32s that were once bf16s.

  constexpr int block_bytes() const { return panel_tiles * tile_bytes; }
  constexpr int row_scales() const { return reader.blocks() * block_bytes(); }  ///< In a panel.
  constexpr std::size_t panel_bytes() const {
    return row_scales() + (is_quantised(reader.arithmetic) ? panel_rows * sizeof(float) : 0);
  }
};

constexpr int rotated_tile_bytes(int bits) {
  return block_slices * slice_bytes(bits) + tile_rows * (block_groups + sizeof(float));
}

}  // namespace weir::cuda
