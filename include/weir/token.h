#pragma once

#include <cstdint>
#include <vector>

namespace weir {

using Token = std::int32_t;

/// The model's own log-probability, over all rows of its head and before any sampling setting.
struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct ScoredToken {
  Token token = 0;
  float logprob = 0;
  std::vector<TokenLogprob> top;  ///< The likeliest tokens at this position, best first.
};

}  // namespace weir
