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

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  KvType kv_type = KvType::f16;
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
};

}  // namespace weir::ops
