// A score and its index as one integer, which is larger for the better score, and among equal
// scores, for the lower index. No rank is 0.
#pragma once

#include "cuda/kernels/common.h"

namespace weir::cuda::kernels {

using Rank = std::uint64_t;

/// A NaN counts as plus infinity.
WEIR_DEVICE Rank rank_of(float score, int index) {
  const Word bits = magnitude(score) > 0x7F800000 ? 0x7F800000 : bits_of(score + 0.F);
  return Rank{bits >> 31 ? ~bits : bits | 0x80000000} << 32 | ~static_cast<Word>(index);
}

WEIR_DEVICE float score_of(Rank rank) {
  const auto bits = static_cast<Word>(rank >> 32);
  return from_bits(bits >> 31 ? bits & 0x7FFFFFFF : ~bits);
}

WEIR_DEVICE int index_of(Rank rank) { return static_cast<int>(~static_cast<Word>(rank)); }

}  // namespace weir::cuda::kernels
