#pragma once

#include "ops/linear.h"
#include "ops/memory.h"

namespace weir::ops {

constexpr int conv_taps = 4;

struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  /// Value head j reads key head j % key_heads, not j / (value_heads / key_heads).
  bool tiled_heads = false;
  bool sigmoid_gate = false;  ///< In place of silu(z).

  int value_width() const { return value_heads * value_size; }
  int channels() const { return 2 * key_heads * key_size + value_width(); }
};

/// The Gated DeltaNet mixer between its projections. For each token t of a segment, in order:
///
///   [q | k | v] = silu(Σ_j conv[j] ⊙ qkv[t - 3 + j])     rows before the sequence are zero
///   k ← k / sqrt(Σk² + 1e-6)
///   q ← q / sqrt(Σq² + 1e-6) / sqrt(key_size)            for each key head
///
/// and for each value head, with its state S [key_size, value_size]:
///
///   g = exp(decay · softplus(a + dt_bias))
///   u = sigmoid(b) · (v - g · Sᵀk)
///   S ← g · S + k uᵀ
///   out = norm(Sᵀq) ⊙ silu(z)
///
/// A slot holds every S, in f32, and the last three rows of `qkv`. With no `out` there is no `z`
/// either, and only the slots change: that folds in rows which an earlier call did not commit.
struct GatedDelta {
  DeltaShape shape;
  Rows qkv;                        ///< [tokens, channels]
  Rows z;                          ///< [tokens, value_width]
  Rows a;                          ///< [tokens, value_heads]
  Rows b;                          ///< [tokens, value_heads]
  const float* conv = nullptr;     ///< [conv_taps, channels]
  const float* decay = nullptr;    ///< [value_heads], -exp(A_log)
  const float* dt_bias = nullptr;  ///< [value_heads]
  Norm norm;                       ///< [value_size]
  Store states;
  Rows out;  ///< [tokens, value_width]
};

}  // namespace weir::ops
