#pragma once

#include "ops/linear.h"
#include "ops/memory.h"

namespace weir::ops {

enum class KvType {
  f16,
  f32,
  /// 8-bit codes with an f32 scale for each position and head. Where a head's size is a multiple of
  /// 64, keys and queries first go through a Hadamard transform, which spreads a key's outliers.
  q8,
};

/// What chooses the keys of sparse attention. Block b is `ratio` tokens from position b · ratio on:
///
///   c_b = rope(k_norm(the mean of its tokens' index_k))       at the angles of its first token
///   score_b = Σ_heads max(0, rope(q_norm(index_q)) · c_b)
///
/// A token sees the `blocks` finished blocks that score highest, the lower among equals, and the
/// unfinished one. The pages keep each c_b and what it is made from, so a block can be reopened.
struct IndexerShape {
  int heads = 0;  ///< 0 if attention sees every key.
  int head_size = 0;
  int ratio = 0;  ///< It divides `page_size`.
  int blocks = 0;
  int turned = 0;  ///< The width of Attention::rotations.

  /// The first positions, which see every key.
  constexpr int dense_positions() const { return (blocks + 1) * ratio - 1; }
};

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  KvType kv_type = KvType::f16;
  IndexerShape indexer;
};

/// Grouped-query attention between its projections. For each token and head:
///
///   q ← rope(q_norm(q))     k ← rope(k_norm(k))
///   out = softmax(q · K / sqrt(head_size)) V, times sigmoid(gate) if gated
///
/// where query head h reads KV head h / (heads / kv_heads), and rope turns dimensions (i, i + n) by
/// the ith of the token's n angles. The tokens' k and v are rounded into their pages first, and K
/// and V are read back from the pages, so a prompt chunk sees what decoding would.
struct Attention {
  AttentionShape shape;
  Rows q;          ///< [tokens, heads * head_size]; if gated, each head is [query | gate]
  Rows k;          ///< [tokens, kv_heads * head_size]
  Rows v;          ///< [tokens, kv_heads * head_size]
  Norm q_norm;     ///< [head_size]
  Norm k_norm;     ///< [head_size]
  Rows rotations;  ///< [tokens, 2n]: the angles' cosines, then their sines
  Store pages;
  Rows out;  ///< [tokens, heads * head_size]
  /// `q` and `out` have rows for the segments' outputs alone. The other tokens only leave k and v.
  bool outputs_only = false;
  int first_position = 0;  ///< No key before this one is seen, and no query lies before it.
  int window = 0;          ///< If positive, a query at p sees no key before p - window + 1.

  // With an indexer, which goes with causal segments and no window.
  Rows index_q;  ///< [tokens, heads * head_size] of the indexer
  Rows index_k;  ///< [tokens, head_size]
  Norm index_q_norm;
  Norm index_k_norm;
};

}  // namespace weir::ops
