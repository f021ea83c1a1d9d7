// Hyper-connections: a residual of several streams, each as wide as a sublayer, side by side in a
// row.
#pragma once

#include <cstddef>

#include "ops/linear.h"
#include "ops/memory.h"

namespace weir::ops {

/// What takes a sublayer's input from the residual. A single stream has only the norm.
struct Connection {
  Norm norm;  ///< With a group for each stream.
  const Matrix* down = nullptr;
  const Matrix* up = nullptr;
  const float* inject = nullptr;  ///< [streams, width]. Null if nothing is written back.
};

/// With n streams, and N = norm(streams):
///
///   out = Σ_s sigmoid(up · silu(down · N / n))_s ⊙ N_s / n
///   gains = 2 · sigmoid(inject · N / n), and sums = 0          if there is an `inject`
struct StreamRead {
  Rows streams;
  Connection connection;
  Rows out;
  Rows gains;                         ///< [tokens, n]
  Rows sums;                          ///< For the sublayer to add its result to.
  std::span<const Segment> segments;  ///< As in Input.
};

/// streams_s += gains_s · sums.
struct StreamWrite {
  Rows sums;
  Rows gains;
  Rows streams;
};

/// Adds a token's n-gram embedding, as a key for each stream and one value, to the streams:
///
///   d_s = key_norm(keys)_s · query_norm(streams)_s / sqrt(width of a stream)
///   U_s = sigmoid(sign(d_s) · sqrt(max(|d_s|, 1e-6))) · values
///   Z = conv_norm(U)
///   streams += U + silu(Σ_j conv[j] ⊙ Z[t - (taps - 1 - j) · dilation])     Z is 0 before the
///   start
///
/// A slot holds the rows of Z that later tokens will read. With no `streams`, only the slots
/// change: that folds in rows of `z` which an earlier call did not commit.
struct NgramInjection {
  Rows streams;
  Rows keys;  ///< It is overwritten.
  Rows values;
  Norm key_norm;
  Norm query_norm;
  Norm conv_norm;
  const float* conv = nullptr;  ///< [taps, width]
  int taps = 0;
  int dilation = 0;
  Rows z;
  Store states;

  constexpr int reach() const { return (taps - 1) * dilation; }
  std::size_t state_bytes() const { return sizeof(float) * reach() * z.width; }
};

}  // namespace weir::ops
