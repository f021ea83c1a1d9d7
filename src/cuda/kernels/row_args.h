// What the kernels that work on whole rows are given: the sampler's, and the small ones.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/kernels/product_args.h"
#include "ops/batch.h"
#include "ops/convolution.h"
#include "ops/rowwise.h"
#include "ops/sample.h"
#include "ops/streams.h"

namespace weir::cuda {

/// Where a thread has one value, a row takes this many thread blocks.
constexpr int row_parts(int width) { return divide_up(width, row_threads); }

/// ops::Rowwise, where the bias too may be null. Rows take the norm's groups in turn.
struct MapArgs {
  ops::Rowwise op;
  const std::int32_t* indices;  ///< The row of `in` for each row of `out`; null if its own.
  bool centre;                  ///< Whether the norm takes away the mean.
  float gain = 1;               ///< Of the norm.
};

struct MapShared {
  float room[row_threads / warp_size];
};

/// The end of ops::StreamRead.
struct MixArgs {
  ops::Rows normed;  ///< N / n
  ops::Rows gates;   ///< Before their sigmoid.
  const float* inject;
  ops::Rows out;
  ops::Rows gains;
  ops::Rows sums;

  /// For each token.
  constexpr int blocks() const { return row_parts(out.width) + (inject ? gains.width : 0); }
};

struct NgramArgs {
  ops::NgramInjection op;
  const ops::Segment* segments;
  int segment_count;
};

constexpr int copy_piece = 16 << 10;  ///< Bytes for each thread block.

struct CopyArgs {
  const std::byte* from;
  std::byte* to;
  std::size_t bytes;
};

constexpr int probe_rounds = 16;  ///< Products in each turn of `probe_int8`'s loop.

/// For measuring the hardware. Each thread reads this many times 16 bytes, or makes this many
/// turns.
struct ProbeArgs {
  Words<4>* memory;
  int count;
};

constexpr int stretch_tokens = 256;
constexpr int score_warps = 8;  ///< A stretch for each.
constexpr int draw_warps = 16;

/// Enough about a stretch of scores to pass over most of them unread.
struct Stretch {
  std::uint64_t best;  ///< A rank, or 0 if all are banned.
  float sum;           ///< Of the weights, with the best at 1.
};

/// An ops::SamplingParams, with its spans on the device.
struct DeviceSamplingParams {
  const float* logits;
  const ops::Adjustment* adjustments;
  const std::uint64_t* allowed;
  const std::int32_t* ids;
  std::uint64_t noise;
  int adjustment_count;
  int allowed_words;
  int tokens;
  float factor;  ///< 1 / temperature, or 0 to take the best.
  int top_k;
  float top_p;
  float min_p;
  int logprobs;   ///< -1 for no score.
  int forced;     ///< -1 for none.
  int first_top;  ///< Where its alternatives go.
};

struct DeviceSample {
  Token token;
  float logprob;
  ops::Sample::Fault fault;
  int top_count;
};

struct Alternative {
  std::uint64_t rank;
  Token token;
  float logprob;
};

struct SampleArgs {
  const DeviceSamplingParams* draws;
  int width;
  float* scores;         ///< [draw][width]: the logits, adjusted and masked.
  Stretch* stretches;    ///< [draw][of the logits, of the scores][stretch]
  std::uint64_t* lists;  ///< [draw][width]: room for the candidates' ranks.
  DeviceSample* results;
  Alternative* top;  ///< In no order.
};

struct ScoreShared {
  float scores[score_warps * stretch_tokens];
};

struct DrawShared {
  std::uint64_t integers[draw_warps];
  float floats[draw_warps];
  int listed;
};

}  // namespace weir::cuda
