// How states and pages lie in memory, and what the mixers' kernels are given.
//
// Kernels find their work in the batch's segments, on the device. So a decode step is launched with
// the same arguments as the step before it, and can be replayed.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/words.h"
#include "ops/attention.h"
#include "ops/batch.h"
#include "ops/delta.h"

namespace weir::cuda {

constexpr int half_padding = 8;  ///< Of the rows of an f16 matrix in shared memory.

// The delta rule.

constexpr int delta_size = 128;  ///< Smaller heads are filled up with zeros.
constexpr int delta_parts = 3;   ///< Query, key and value.
constexpr int window_rows = ops::conv_taps - 1;

/// One value head's share of a slot. Each keeps its own copy of its key head's window, so that it
/// depends on no other thread block.
struct DeltaState {
  float state[delta_size][delta_size];                 ///< Sᵀ: [value][key]
  float window[delta_parts][window_rows][delta_size];  ///< Oldest row first.
};

constexpr int chunk_tokens = 32;

/// What the state needs of one chunk of one head. With g_ij the decay from token j to token i, and
/// A the part of (β_i g_ij k_i·k_j) below the diagonal:
struct alignas(16) Chunk {
  Half parts[delta_parts][chunk_tokens][delta_size + half_padding];
  Half solve[chunk_tokens][chunk_tokens + half_padding];  ///< (I + A)⁻¹ diag(β)
  Half mix[chunk_tokens][chunk_tokens + half_padding];    ///< g_ij q_i·k_j, for j <= i
  float kept[chunk_tokens];       ///< The decay from before the chunk to each token,
  float remaining[chunk_tokens];  ///< and from each token to the chunk's end.
};

struct DeltaArgs {
  ops::GatedDelta op;
  const ops::Segment* segments;
  Chunk* chunks;  ///< [segment][chunk][value head]
  bool chunked;   ///< Whether long segments take the chunked form.
};

/// 0 if the segment takes the recurrent form.
constexpr int chunks_of(const ops::Segment& segment, bool chunked) {
  const bool recurrent = !chunked || segment.rows <= ops::brief_rows;
  return recurrent ? 0 : divide_up(segment.rows, chunk_tokens);
}

constexpr int recurrent_warps = 8;  ///< Also the tokens that are prepared at a time.

struct RecurrentShared {
  Floats<4> taps[delta_parts][ops::conv_taps][warp_size];
  alignas(16) float parts[delta_parts][recurrent_warps][delta_size];
  float out[recurrent_warps][delta_size];
  float decay[recurrent_warps];
  float beta[recurrent_warps];
};

constexpr int chunk_warps = 2 * delta_parts;

struct ChunkShared {
  Chunk chunk;
  alignas(16) float below[chunk_tokens][chunk_tokens];  ///< A
  float log_kept[chunk_tokens];
  float beta[chunk_tokens];
};

constexpr int scan_carriers = delta_size / 16;
constexpr int scan_helpers = 4;
constexpr int scan_warps = scan_carriers + scan_helpers;

struct ScanShared {
  Chunk chunks[2];
  float out[2][chunk_tokens][delta_size + 4];
};

// Attention.

constexpr int largest_head = 256;

constexpr int padded_head(int size) { return size <= 64 ? 64 : size <= 128 ? 128 : 256; }

constexpr int element_bytes(ops::KvType type) {
  return type == ops::KvType::f32 ? 4 : type == ops::KvType::f16 ? 2 : 1;
}

/// One KV head of a page is [keys, values][position][padded size], and then at 8 bits, f32 scales
/// as [keys, values][position].
constexpr int page_head_bytes(const ops::AttentionShape& shape) {
  const int scale = shape.kv_type == ops::KvType::q8 ? sizeof(float) : 0;
  return 2 * ops::page_size * (padded_head(shape.head_size) * element_bytes(shape.kv_type) + scale);
}

/// The indexer's part follows the heads: the blocks' keys as [eight dimensions][block][8], the
/// tokens' raw keys, and the blocks' rotations.
struct IndexLayout {
  constexpr explicit IndexLayout(const ops::AttentionShape& shape)
      : exact(shape.kv_type == ops::KvType::f32),
        blocks(ops::page_size / shape.indexer.ratio),
        size(shape.indexer.head_size),
        turned(shape.indexer.turned) {}

  constexpr int rotations() const { return (blocks + ops::page_size) * size * (exact ? 4 : 2); }
  constexpr int bytes() const { return round_up(rotations() + blocks * turned * 4, 256); }

  bool exact;
  int blocks;
  int size;
  int turned;
};

constexpr int largest_index_head = 128;
constexpr int index_queries = 32;  ///< Scored together, and numbered [token][head].
constexpr int index_threads = 128;
constexpr int choose_warps = 16;

constexpr int index_tokens(const ops::IndexerShape& shape) { return index_queries / shape.heads; }

struct IndexShared {
  Floats<4> queries[index_queries][largest_index_head / 4];
};

struct ChooseShared {
  int counts[256];
  int above[choose_warps];
  int equal[choose_warps];
};

// Decode divides the context into spans, which run side by side and merge in order. They are fixed
// by position alone: 64 of the shortest, and then 32 for each doubling.

constexpr int shortest_span = 64;

constexpr int span_of(int position) {
  int doublings = 0;
  while (position >> doublings >= 64 * shortest_span) ++doublings;
  return 32 * doublings + (position >> doublings) / shortest_span;
}

constexpr int span_start(int span) {
  const int doublings = span < 64 ? 0 : span / 32 - 1;
  return (span - 32 * doublings) * shortest_span << doublings;
}

constexpr int attention_warps = 4;
constexpr int tile_queries = 16 * attention_warps;  ///< Numbered [token][head of the group].
constexpr int tile_positions = 32;

constexpr int warpgroup_queries = 16 * multiplying_warps;

/// The segments that a launch takes. On sm_90, the long ones have a kernel of their own. So do
/// those that reach past an indexer's dense positions, where each token is a tile by itself.
enum class Segments { dense, brief, long_ones, sparse };

/// A segment's queries, and how they are divided among thread blocks.
struct Queries {
  constexpr Queries(const ops::Segment& segment, const ops::Attention& op)
      : rows(segment.rows),
        tokens(op.outputs_only && segment.outputs < segment.rows ? segment.outputs : segment.rows),
        first_row(op.outputs_only ? segment.first_output : segment.first_row),
        position(segment.position + segment.rows - tokens),
        split(tokens <= ops::brief_rows),
        sparse(op.shape.indexer.heads > 0 &&
               segment.position + segment.rows > op.shape.indexer.dense_positions()),
        spans(!split   ? 1
              : sparse ? span_of(op.shape.indexer.dense_positions() - 1) + 1
                       : span_of(segment.position + segment.rows + segment.later - 1) + 1),
        group(op.shape.heads / op.shape.kv_heads) {}

  constexpr int tile_size(Segments kind) const {
    if (kind == Segments::sparse) return group;
    return kind == Segments::long_ones ? warpgroup_queries : tile_queries;
  }

  constexpr int tiles(Segments kind) const { return divide_up(tokens * group, tile_size(kind)); }

  /// For each KV head.
  constexpr int tasks(Segments kind) const {
    if (sparse != (kind == Segments::sparse)) return 0;
    return kind == (split ? Segments::long_ones : Segments::brief) ? 0 : tiles(kind) * spans;
  }

  constexpr int partials() const { return split ? tokens * spans : 0; }  ///< For each head.

  constexpr int index_tiles(const ops::IndexerShape& shape) const {
    return sparse ? divide_up(tokens, index_tokens(shape)) : 0;
  }

  int rows;
  int tokens;     ///< The last of those, which have queries.
  int first_row;  ///< In `q` and `out`.
  int position;
  bool split;
  bool sparse;
  int spans;
  int group;
};

/// A span's result is its output before the division, then its largest score and its sum.
constexpr int partial_floats(int padded_size) { return padded_size + 4; }

struct IndexArgs {
  ops::Rows queries;     ///< After their norm and rotation. The rows are those of `out`.
  ops::Rows scores;      ///< [tile][token][block], for one wave of tiles,
  int first_tile;        ///< which begins here.
  std::int32_t* chosen;  ///< For each row of `out`: its blocks in order, then the unfinished one.
};

struct AttentionArgs {
  ops::Attention op;
  const ops::Segment* segments;
  int segment_count;
  Segments kind;
  const std::int32_t* pages;
  /// [row][head][padded size], turned and scaled for exp2. They are f32 if the pages are, else f16.
  std::byte* queries;
  float* partials;  ///< [segment][token][head][span]
  IndexArgs index;
};

template <int Size>
struct AttentionShared {
  alignas(16) Half queries[tile_queries][Size + half_padding];
  Half tiles[2][2][tile_positions][Size + half_padding];  ///< [stage][keys, values]
};

/// 64 rows of a head, as [64 dimensions][row] lines.
template <int Size>
using HeadLines = std::byte[Size / 64][64][line_bytes];

template <int Size>
struct alignas(1024) WarpgroupAttentionShared {
  static constexpr int slots = 5;

  HeadLines<Size> queries[warpgroup_queries / 64];
  HeadLines<Size> pages[slots];  ///< A page's keys, and then its values.
  RingBarriers ring;
};

}  // namespace weir::cuda
