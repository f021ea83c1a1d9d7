#include "engine/step_plan.h"

#include <algorithm>

namespace weir::engine {

void StepPlan::add_drafts(Sequence& sequence, std::span<const model::ImageSpan> images) {
  const Lease& lease = sequence.lease();
  std::vector<Token> tokens{sequence.tokens().back()};
  tokens.insert(tokens.end(), sequence.drafts().begin(), sequence.drafts().end());
  const int first = static_cast<int>(batch.outputs.size());
  for (int depth = 0; depth < std::ssize(tokens); ++depth) {
    outputs.push_back({&sequence, lease.computed + depth, first + depth, depth});
  }
  batch.add(tokens, {.position = lease.computed, .state_from = lease.state}, lease.pages, images);
  batch.logged = static_cast<int>(batch.tokens.size());
  sequences.push_back(&sequence);
  ++speculative;
}

void StepPlan::add(Sequence& sequence, int count, bool causal,
                   std::span<const model::ImageSpan> images) {
  const Lease& lease = sequence.lease();
  const int end = lease.computed + count;
  const int wanted = std::clamp(sequence.first_wanted(), lease.computed, end);
  const int first = static_cast<int>(batch.outputs.size());
  for (int at = wanted; at < end; ++at) outputs.push_back({&sequence, at, first + at - wanted});
  batch.add(sequence.tokens().subspan(lease.computed, count),
            {.position = lease.computed,
             .state_from = lease.state,
             .state_to = lease.slot,
             .causal = causal,
             .outputs = end - wanted},
            lease.pages, images);
  sequences.push_back(&sequence);
}

/// A row is kept for each token that was sampled, which is what plain decoding would have computed.
std::vector<ops::Segment> StepPlan::accepted_segments() const {
  std::vector<ops::Segment> segments = batch.segments;
  for (int i = 0; i < speculative; ++i) {
    // A sequence that failed at its first row has sampled nothing.
    segments[i].rows = std::max(static_cast<int>(sequences[i]->chosen().size()), 1);
    segments[i].outputs = segments[i].rows;
    segments[i].state_to = sequences[i]->lease().slot;
  }
  return segments;
}

}  // namespace weir::engine
