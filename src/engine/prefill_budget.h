#pragma once

#include <chrono>
#include <optional>
#include <span>

namespace weir::engine {

class Sequence;

/// Chunked prefill: decides how many prompt tokens a step computes, and whose.
///
/// While streams are decoding, a step is sized from the last ones' times to last about five of
/// their usual steps: they keep flowing, and the prompt loses about a fifth of the time to them.
/// Short prompts go first, but the oldest always advances.
class PrefillBudget {
 public:
  /// Of a sequence in prefill.
  struct Claim {
    Sequence* sequence = nullptr;
    int position = 0;
    int remaining = 0;
    int max = 0;         ///< What it can take in this step: at least 1.
    int count = 0;       ///< What it is given.
    bool fills = false;  ///< It is one of a batch, which gains nothing when a step ends early.
  };

  explicit PrefillBudget(int chunk) : chunk_(chunk) {}

  /// `claims` come oldest first, and `decoding` more sequences take one token each.
  void divide(std::span<Claim> claims, int decoding);

  /// In place of that, for a model that can prefill only whole prompts.
  void pack(std::span<Claim> claims);

  /// How long restoring and encoding may keep this many decoding sequences from their next step.
  std::chrono::duration<double> patience(int decoding) const;

  /// How long the step that was last divided took.
  void record(double seconds);

 private:
  struct Shape {
    int decoding = 0;
    int prefilled = 0;
    int depth = 0;  ///< The furthest position of any prompt.
  };
  struct Timed : Shape {
    double seconds = 0;
  };

  int budget(int decoding, int depth) const;

  const int chunk_;
  Shape step_;
  std::optional<Timed> usual_;       ///< A step that only decodes.
  std::optional<Timed> prefilling_;  ///< The last step that did more.
  int since_usual_ = 0;              ///< How many have.
};

}  // namespace weir::engine
