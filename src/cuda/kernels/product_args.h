// How weights and activations lie in memory, and what the kernels of a product are given.
//
// A matrix is cut into panels of 32 rows, a panel into blocks of 256 columns, a block into two
// tiles of 16 rows, and a tile into slices of 64 columns. The last panel and the last block are
// filled up with zeros. A slice is stored as the warp's lanes will hold it for the tensor cores, so
// it goes from memory to registers in whole lines: lane 4g + t has rows g and g + 8.
//
// A product's bits do not depend on how it is divided among warps, or on the number of tokens. Each
// block's term starts from zero, and the terms are added in order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/integers.h"
#include "cuda/kernels/words.h"
#include "ops/linear.h"
#include "weights/coded_source.h"
#include "weights/rotation.h"

namespace weir::cuda {

constexpr int tile_rows = 16;
constexpr int panel_tiles = 2;
constexpr int panel_rows = panel_tiles * tile_rows;
constexpr int slice_columns = 64;
constexpr int block_slices = block_columns / slice_columns;

/// The arithmetic of a product. It has its own kernels, and its own form of the activations.
enum class Arithmetic : std::uint8_t {
  /// q4 and q8. A lane has columns 8t to 8t + 7 of both groups of a slice. At 8 bits, a slice is
  /// [group][lane][half of the eight][row] words. At 4 bits it is [lane][group][row], with signed
  /// nibbles, the first half in the low ones. After the slices come the group scales,
  /// [slice][g][group][row], and the block scales, [g][row].
  int8,
  /// Imported codes, which become f16 in registers. A lane has columns 16t to 16t + 15, so one
  /// scale serves each of its rows. See Codes.
  f16,
  /// A lane has those same columns. A slice is [four of them][lane][pair][row] words.
  bf16,
  /// As bf16, but each number is the sum of up to three, which is exact. A slice is [term][...].
  split,
};

constexpr int arithmetics = 4;

/// Bytes of one token's block of activations. An f32 scale follows them.
constexpr int input_bytes(Arithmetic arithmetic) {
  return block_columns * (arithmetic == Arithmetic::int8    ? 1
                          : arithmetic == Arithmetic::split ? 6
                                                            : 2);
}

constexpr int input_stride(Arithmetic arithmetic) { return input_bytes(arithmetic) + 32; }

/// An imported format. A lane's 32 codes are eight words of four, [row][4]. At 8 bits a slice is
/// [row][lane][4] of those. Other codes are cut into planes of 4, 2 and 1 bits, from the lowest
/// bits up, each [lane][its bits] words; `nibble_of` says where a code goes in them.
///
/// After the slices come [span][g][row] scales and offsets, and [group][g][row] sub-scales and
/// sub-offsets, at the bytes named here. Those that a format lacks are at 0.
struct Codes {
  Word table[4];  ///< Levels, plus 128.
  float zero;     ///< The code, or the entry of `table`, that stands for 0.
  float gain;     ///< A power of two that brings the matrix into the range of f16.
  std::uint16_t scales, offsets, sub_scales, sub_offsets;
  std::uint8_t span_shift, group_shift;
  std::uint8_t levels, sub_scale, offset, scale_type;  ///< Coding's enumerations.
};

/// Of the 32 nibbles of a lane's four words, the one for byte `byte` of its word of codes `word`.
constexpr int nibble_of(int word, int byte, bool tabled) {
  return word / 2 * 8 + (tabled ? word % 2 * 4 + byte : 2 * byte + word % 2);
}

/// A packed matrix.
struct Weights {
  const std::byte* data;
  const std::int32_t* column_order;  ///< The input column that each column meets; null if its own.
  int rows;
  int columns;
  int tile_bytes;
  Arithmetic arithmetic;
  std::uint8_t bits;  ///< For each weight, without the scales.
  Codes codes;
};

constexpr int slice_bytes(int bits) { return tile_rows * slice_columns * bits / 8; }

constexpr int rotated_tile_bytes(int bits) {
  return block_slices * slice_bytes(bits) + tile_rows * (block_groups + sizeof(float));
}

/// One token's visit to one expert. Visits are sorted by expert.
struct Visit {
  int token;
  int expert;
};

/// Consecutive visits to one expert. Spare ones have a count of 0.
struct alignas(16) VisitRun {
  int expert;
  int first;
  int count;
};

constexpr int product_warps = 8;

/// Prepares each row of activations for the matrix that will read it.
struct EncodeArgs {
  ops::Rows x;
  const float* gates;  ///< Unless null, the input is silu(gates) ⊙ x.
  ops::Norm norm;
  Weights reader;
  /// With experts there is a row for each visit, and its reader is in this table.
  const Weights* experts;
  const Visit* visits;
  bool x_by_token;  ///< Otherwise `x` too has a row for each visit.
  bool plain;       ///< Rows of bf16 with no scales, to meet the reader once it is unpacked.
  std::byte* out;
  int row_bytes;
  int parts;  ///< Thread blocks for each row.
};

constexpr int encode_parts(int columns) {
  return divide_up(columns, product_warps * block_columns);
}

struct EncodeShared {
  float room[product_warps];
};

/// One matrix of a launch, or with experts, one of each expert.
struct Target {
  Weights weights;
  const Weights* experts;
  const std::byte* inputs;
  int row_bytes;
  ops::Rows out;
  bool add;
  int first_band;  ///< A band is the rows of one thread block.
};

constexpr int max_targets = 4;

struct ProductArgs {
  Target targets[max_targets];
  const VisitRun* runs;  ///< Null without experts.
  int target_count;
  int bands;
  int run_count;    ///< Runs of tokens: each thread block has one, and one band.
  int panel_warps;  ///< In the narrow kernels, the warps that share a panel: 2, 4 or 8.
};

/// The narrow kernels are for few tokens, and run at the speed of memory.
constexpr int narrow_tokens = 16;

struct NarrowShared {
  Floats<4> terms[2][product_warps][panel_tiles][narrow_tokens / 8][warp_size];
  Floats<4> sums[product_warps][panel_tiles][warp_size];
  Codes codes;  ///< Of an imported matrix.
};

/// The wide kernels are for many, and run at the speed of the tensor cores.
constexpr int wide_tokens = 64;

template <Arithmetic Kind>
struct WideShared {
  /// Padded so that the lanes which load together meet different banks.
  static constexpr int stride = input_bytes(Kind) + (Kind == Arithmetic::int8 ? 64 : 16);

  alignas(16) std::byte inputs[2][wide_tokens][stride];
  Codes codes;  ///< Of an imported matrix.
};

using WideInt8Shared = WideShared<Arithmetic::int8>;
using WideHalfShared = WideShared<Arithmetic::f16>;

/// The first tiles of a matrix, which fill whole panels, as [row][padded column] of bf16.
struct UnpackArgs {
  Weights weights;
  int tiles;
  Half* out;
};

constexpr int max_experts = 1024;
constexpr int route_warps = 16;

struct Choice {
  int expert;
  float weight;
  int visit;
};

/// The shared expert is the last, and each token's last choice.
struct RouteArgs {
  ops::Rows logits;
  const float* shared_gates;  ///< Null if there is no shared expert.
  int active;
  bool renormalise;
  bool choose;  ///< Fill `choices`, with a warp for each token.
  bool sort;    ///< Fill the rest, in one thread block.
  Choice* choices;
  Visit* visits;
  VisitRun* runs;
  int run_count;
  int run_length;
};

struct RouteShared {
  int counts[max_experts + 1];
  int next_visit[max_experts + 1];
  int first_run[max_experts + 2];
};

constexpr int row_threads = 256;

/// residual += Σ weight · the visit's output.
struct CombineArgs {
  ops::Rows outputs;
  const Choice* choices;
  int per_token;
  ops::Rows residual;
};

}  // namespace weir::cuda
