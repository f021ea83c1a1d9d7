#pragma once

#include <span>
#include <vector>

#include "engine/sequence.h"
#include "model/step.h"

namespace weir::engine {

/// One step of the model as a value: its ragged batch, and whom each part of that is for.
/// Building it changes no sequence.
struct StepPlan {
  /// A row of the batch whose result is wanted.
  struct Output {
    Sequence* sequence;
    int position;
    int number;     ///< Among the batch's outputs.
    int depth = 0;  ///< The drafts before it. It counts only if they are all accepted.
  };

  /// Adds a decoding sequence's newest token and its drafts, as a segment that commits no state.
  /// These come before all other segments, since the model logs the first rows of a batch.
  void add_drafts(Sequence& sequence, std::span<const model::ImageSpan> images);

  /// Adds the sequence's next `count` tokens.
  void add(Sequence& sequence, int count, bool causal, std::span<const model::ImageSpan> images);

  /// Once the outputs are delivered: the segments, with those of drafts cut to what was accepted.
  std::vector<ops::Segment> accepted_segments() const;

  model::Step batch;
  std::vector<Sequence*> sequences;  ///< One for each segment.
  int speculative = 0;               ///< How many of the segments hold drafts.
  std::vector<Output> outputs;
};

}  // namespace weir::engine
