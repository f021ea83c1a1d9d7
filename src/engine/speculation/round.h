#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "weir/token.h"

namespace weir::engine {

// A round computes a sequence's newest token and some drafts in one step. Row i of that step gives
// the logits that plain decoding would, provided that the i drafts before it are the target's own
// choices. So the target samples from one row after another, exactly as it would with no drafts,
// and `chosen` are the tokens that it has sampled so far.

/// The longest run of drafts that the target itself chose. A match after a miss does not count.
inline int count_accepted(std::span<const Token> drafts, std::span<const Token> chosen) {
  return static_cast<int>(std::ranges::mismatch(drafts, chosen).in1 - drafts.begin());
}

/// Whether the next row is one that plain decoding would have computed.
inline bool may_sample(std::span<const Token> drafts, std::span<const Token> chosen) {
  return count_accepted(drafts, chosen) == std::ssize(chosen);
}

/// The drafts whose fate is known: those accepted, and the miss after them.
inline int count_judged(std::span<const Token> drafts, std::span<const Token> chosen) {
  const auto known = std::min(std::ssize(drafts), std::ssize(chosen));
  return std::min(count_accepted(drafts, chosen) + 1, static_cast<int>(known));
}

}  // namespace weir::engine
