#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "weir/token.h"

namespace weir::ops {

/// logit ← (logit + bias, divided by `repetition` if positive, else multiplied) - penalty.
struct Adjustment {
  Token token = 0;
  float bias = 0;  ///< Minus infinity bans the token.
  float repetition = 1;
  float penalty = 0;
};

/// One token to draw from one row of logits. The spans are in host memory.
///
/// After the adjustments and the mask, each token has the weight exp(logit / temperature). Top-k,
/// top-p and min-p cut the list in that order, ranking equal logits by their ids. Of the rest, the
/// token with the least E / weight wins, where E is an exponential variate fixed by (noise, token).
/// That is Gumbel-max: the same noise gives the same token on every path.
struct SamplingParams {
  int row = 0;
  float temperature = 0;  ///< 0 takes the largest logit.
  int top_k = 0;          ///< 0 keeps all.
  float top_p = 1;
  float min_p = 0;
  std::uint64_t noise = 0;
  std::span<const Adjustment> adjustments;  ///< At most one for each token.
  std::span<const std::uint64_t> allowed;   ///< Bit t admits token t. Empty admits every token.
  int tokens = 0;                           ///< Rows of the head from this one on are never drawn.
  std::optional<int> logprobs;              ///< Score the token, and this many of the likeliest.
  std::optional<Token> forced;              ///< Take this token instead of drawing one.
  /// In device memory, or null. Where the logits are a slice of a head, the token whose noise each
  /// of them takes. All else here, and the result, counts in columns of the slice.
  const Token* ids = nullptr;
};

struct Sample {
  enum class Fault { none, non_finite_logit, nothing_allowed };

  ScoredToken choice;
  Fault fault = Fault::none;
};

}  // namespace weir::ops
