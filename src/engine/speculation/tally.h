#pragma once

namespace weir::engine {

/// How often a kind of guess has lately been right.
struct Tally {
  /// About the last `window` guesses count.
  void add(bool was_right, float window) {
    fade(1 - 1 / window);
    right += was_right ? 1 : 0;
    tried += 1;
  }

  void fade(float factor) {
    right *= factor;
    tried *= factor;
  }

  /// The prior counts as a few guesses.
  float chance(float prior) const {
    return (right + prior_weight * prior) / (tried + prior_weight);
  }

  static constexpr float prior_weight = 4;
  static constexpr float request_window = 32;
  static constexpr float engine_window = 512;

  float right = 0;
  float tried = 0;
};

}  // namespace weir::engine
