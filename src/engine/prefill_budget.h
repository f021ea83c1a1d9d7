#pragma once

#include <optional>
#include <span>
#include <vector>

namespace weir::engine {

/// Decides how many prompt tokens a step reads, and whose.
///
/// While streams are decoding, a step is sized from the last ones' times to last about seven of
/// their usual steps: they keep flowing, and the prompt loses about a seventh of the time to them.
/// Short prompts go first, but the oldest always advances.
class PrefillBudget {
 public:
  /// A sequence with more than one token to read.
  struct Reader {
    int position = 0;
    int remaining = 0;
    int max = 0;    ///< What it can take in this step: at least 1.
    int count = 0;  ///< What it is given.
  };

  explicit PrefillBudget(int chunk) : chunk_(chunk) {}

  /// `readers` come oldest first, and `decoding` more sequences take one token each.
  void divide(std::span<Reader> readers, int decoding);

  /// In place of that, for a model that can read only whole prompts.
  void pack(std::span<Reader> readers);

  /// How long the step that was last divided took.
  void record(double seconds);

 private:
  struct Shape {
    int decoding = 0;
    int read = 0;
    int depth = 0;  ///< Of the deepest reader.
  };
  struct Timed : Shape {
    double seconds = 0;
  };

  int budget(int decoding, int depth) const;

  const int chunk_;
  Shape step_;
  std::optional<Timed> usual_;    ///< A step that only decodes.
  std::optional<Timed> reading_;  ///< The last step that read.
  std::vector<Reader*> order_;
};

}  // namespace weir::engine
