// How activations lie in memory, and what the kernels of a product are given.
//
// There are three shapes of kernel, whose last bits differ. In each, a token's results depend on
// nothing but its own activations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/integers.h"
#include "cuda/kernels/weights.h"
#include "ops/linear.h"

namespace weir::cuda {

// The narrow and wide kernels read a token's activations in blocks, each with a scale of its own.

/// Bytes of one token's block. An f32 scale follows them.
constexpr int input_bytes(Arithmetic arithmetic) {
  return block_columns * (arithmetic == Arithmetic::int8    ? 1
                          : arithmetic == Arithmetic::split ? 6
                                                            : 2);
}

constexpr int input_stride(Arithmetic arithmetic) { return input_bytes(arithmetic) + 32; }

// The warpgroup kernels read them in lines, as [line][token], with one scale for each token.

/// Only q4 has room in a byte for its group scales. All other lines are of f16s.
constexpr bool reads_int8_lines(const Reader& reader) {
  return reader.arithmetic == Arithmetic::int8 && reader.bits == 4;
}

constexpr int block_lines(const Reader& reader) { return reads_int8_lines(reader) ? 2 : 4; }

/// One token's visit to one expert. Visits are sorted by expert.
struct alignas(8) Visit {
  int token;
  int expert;
};

/// Consecutive visits to one expert. Spare ones come last, and have a count of 0.
struct alignas(16) VisitRun {
  int expert;
  int first;
  int count;
};

constexpr int product_warps = 8;
constexpr int max_targets = 4;

/// The rows that a launch prepares for the matrices that will read them.
struct Activations {
  ops::Rows x;
  const float* gates;  ///< Unless null, the input is silu(gates) ⊙ x.
  ops::Norm norm;
  const Visit* visits;  ///< Unless null, a row is made for each.
  int count;            ///< Of the rows that are made.
  bool x_by_token;      ///< Otherwise `x` too has a row for each visit.
  bool halved;          ///< `x` and `gates` hold bf16s.
  bool bare_gates;      ///< The input is silu(gates) alone.
};

/// One form of them.
struct Encoding {
  Reader reader;
  const Weights* experts;  ///< With visits, this table has each row's reader.
  std::byte* out;
  float* scales;      ///< Of lines.
  int row_bytes;      ///< Of blocks.
  bool plain;         ///< Blocks with no scales between them, for cuBLASLt.
  int rotation;       ///< The block of an InputRotation, or 0,
  const Word* signs;  ///< and a bit for each column that it negates.
};

struct EncodeArgs {
  Activations from;
  Encoding targets[max_targets];
  int target_count;
  int blocks;  ///< The most that any reader has.
};

/// Blocks are made by a warp each.
constexpr int encode_parts(int blocks) { return divide_up(blocks, product_warps); }

struct EncodeShared {
  float room[product_warps];
};

/// With an InputRotation, whose block may be as wide as all the warps' together.
struct TurningShared : EncodeShared {
  Floats<4> blocks[product_warps][2][warp_size];
};

/// Lines are made by this many warps for each row.
constexpr int line_warps(int blocks) {
  return blocks <= 8 ? 1 : blocks <= 16 ? 2 : blocks <= 32 ? 4 : 8;
}

/// A block of a row, while the row's scale is not yet known.
struct alignas(16) WaitingBlock {
  Word pairs[block_columns / 2];  ///< Of f16s, in the order of the lines.
  float largest;
};

/// After this come the blocks of each of a thread block's rows.
struct alignas(16) LinesShared {
  float squares[product_warps];
  Word largest[product_warps];
};

/// One matrix of a launch, or with experts, one of each expert.
struct Target {
  Weights weights;
  const Weights* experts;
  const std::byte* inputs;
  const float* input_scales;  ///< Of lines.
  int row_bytes;              ///< Of blocks.
  int first_band;             ///< A band is the rows of one task.
  ops::Rows out;
  bool add;
  bool halved;  ///< `out` takes bf16s. Only a warpgroup kernel can write them.
};

struct Schedule {
  const VisitRun* runs;  ///< Null without experts.
  const Visit* visits;   ///< Unless null, inputs are by token, and not by visit.
  bool routed_earlier;   ///< The runs were written before any kernel that may still be running.
  int target_count;
  int bands;
  int run_count;    ///< Runs of tokens: each task has one, and one band.
  int run_length;   ///< Without experts.
  int panel_warps;  ///< In the narrow kernels, the warps that share a panel: 1, 2, 4 or 8.
  int ring_bytes;   ///< Of shared memory for weights: for each warp there, or else in all.
  int slot_bytes;   ///< Of that, what one block of each of the ring's panels may take.
};

struct ProductArgs {
  Schedule schedule;
  Target targets[max_targets];
};

/// For runs of one token. Each thread block makes the token's blocks for itself, which saves a
/// launch. Its shared memory has what that takes, then the blocks, and then the rings.
struct FusedArgs {
  ProductArgs product;
  Activations from;
  Encoding forms[max_targets];
  int row_start;
  int ring_start;
};

/// The narrow kernels are for few tokens, and run at the speed of memory.
constexpr int narrow_tokens[] = {8, 32};

/// In the end, a warp's ring holds its results. They are padded, to be written to different banks.
using NarrowResults = float[panel_rows + 4];

/// The wide kernel is for many, and runs at the speed of `mma.sync`.
constexpr int wide_tokens = 64;

/// Padded so that the lanes which load together meet different banks.
constexpr int wide_stride(Arithmetic arithmetic) { return input_bytes(arithmetic) + 64; }

/// The warpgroup kernels take its place on sm_90, and run at the speed of `wgmma`.
constexpr int warpgroup_tokens[] = {128, 256};
constexpr int warpgroup_panels = multiplying_warps / panel_tiles;

/// The ring of weights follows this.
template <int Tokens>
struct alignas(1024) WarpgroupShared {
  static constexpr int slots = Tokens == 256 ? 4 : 6;

  std::byte lines[slots][Tokens][line_bytes];
  RingBarriers inputs;
  RingBarriers weights;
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
  ops::Rows shared_gates;  ///< With no data if there is no shared expert.
  int active;
  bool renormalise;
  bool choose;  ///< Fill `choices`, with a warp for each token.
  bool sort;    ///< Fill the rest, in one thread block.
  Choice* choices;
  Visit* visits;
  VisitRun* runs;
  int run_count;
  int run_length;
  const Weights* table;  ///< The experts' matrices, which the next kernels will look up.
  int table_bytes;
};

struct RouteShared {
  int counts[max_experts + 1];
  int next_visit[max_experts + 1];
  int first_run[max_experts + 2];
};

constexpr int row_threads = 256;
constexpr int combine_columns = 4;

/// residual += Σ weight · the visit's output. A thread has `combine_columns`.
struct CombineArgs {
  ops::Rows outputs;
  bool halved;  ///< They are bf16s.
  const Choice* choices;
  int per_token;
  ops::Rows residual;
};

}  // namespace weir::cuda
