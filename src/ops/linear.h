// Products with weight matrices.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ops/batch.h"
#include "ops/memory.h"

namespace weir::ops {

enum class WeightFormat {
  exact,     ///< The source's values, multiplied in f32.
  q8,        ///< Rotated and rounded to 8 bits, and multiplied with 8-bit activations.
  q4,        ///< Likewise, at 4 bits.
  imported,  ///< A coded source's own codes and scales, multiplied with 8-bit activations or finer.
  compact,   ///< The same results from its CompactForm, in less memory and more time. On a CPU.
  bf16,      ///< Rounded to bf16, and multiplied with bf16 activations. Only a GPU has it.
};

/// What a GPU's host packs in its place.
constexpr WeightFormat on_host(WeightFormat format) {
  return format == WeightFormat::bf16 ? WeightFormat::exact : format;
}

/// What packing a matrix will give, known before it is done.
struct Placement {
  std::uint64_t bytes = 0;
  std::string type;    ///< "q4", "bf16".
  std::string kernel;  ///< "avx2/int8".
  bool tuned = false;  ///< Whether that kernel runs at the hardware's speed.
};

/// A matrix [rows = outputs, columns = inputs] in the layout of the device that packed it.
class Matrix {
 public:
  virtual ~Matrix() = default;

  const int rows;
  const int columns;

 protected:
  Matrix(int row_count, int column_count) : rows(row_count), columns(column_count) {}
};

/// The rows of a matrix that can be packed again at a time.
constexpr int repack_rows = 32;

/// y = x / sqrt(mean(x²) + epsilon) ⊙ weights. With no weights, y = x.
struct Norm {
  const float* weights = nullptr;
  float epsilon = 0;
  int groups = 1;  ///< Each of so many equal parts of x has its own mean.
};

/// What a product reads: each row of `x`, after `norm`.
struct Input {
  Rows x;
  Norm norm;
  /// Whose rows they are, in order, or empty. A GPU may round a long segment's products in another
  /// way, as it does its mixers.
  std::span<const Segment> segments;
};

/// out = W · input, or out += W · input. `out` may be the input's own rows. If it is narrower than
/// W is high, only W's first rows are used.
struct Projection {
  const Matrix* weights = nullptr;
  Rows out;
  bool add = false;
};

/// FFN(x) = down · (silu(gate · x) ⊙ up · x).
struct FeedForward {
  const Matrix* gate = nullptr;
  const Matrix* up = nullptr;
  const Matrix* down = nullptr;
};

/// Memory for some of one mixture's routed experts, which Device::defer left in their files.
class ExpertCache {
 public:
  static constexpr int wave = 16;  ///< Experts that are read at once, while as many are fetched.

  virtual ~ExpertCache() = default;
};

/// With p = softmax(router · x), and the `active` largest kept (the lower index among equals):
///
///   MoE(x) = Σ_kept w_e · FFN_e(x) + sigmoid(shared_gate · x) · FFN_shared(x)
///
/// where w = p / Σ_kept p if `renormalise`, and otherwise p. The terms are added in that order,
/// from the likeliest expert down.
struct Experts {
  const Matrix* router = nullptr;
  std::span<const FeedForward> routed;
  int active = 0;
  bool renormalise = true;
  const Matrix* shared_gate = nullptr;  ///< Null if there is no shared expert.
  FeedForward shared;
  ExpertCache* cache = nullptr;  ///< Null if all of them are packed. On a CPU it changes no bit.
};

}  // namespace weir::ops
