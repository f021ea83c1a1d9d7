#include "engine/speculation/small_model.h"

#include <algorithm>

namespace weir::engine {

SmallModelDrafter::SmallModelDrafter(std::unique_ptr<model::Decoder> decoder,
                                     const Settings& settings, model::HeadSlice slice,
                                     double weight)
    : SlicedDrafter(std::move(slice), decoder->device(), {weight}),
      decoder_(std::move(decoder)),
      chunk_(settings.chunk),
      cache_(*decoder_, settings) {}

Offer SmallModelDrafter::offer(const Sequence& sequence, int max) {
  Shadow& shadow = shadows_[&sequence];
  const bool is_new = !shadow.sequence;
  if (is_new) {
    const Job& job = sequence.job();
    shadow.sequence = std::make_unique<Sequence>(
        Job{.prompt = job.prompt, .salt = job.salt, .turns = job.turns}, job.prompt);
  }
  shadow.sequence->follow(sequence.tokens());
  if (shadow.sequence->phase() == Phase::restoring) restore(shadow);
  if (is_new) shadow.cached = cache_.held(*shadow.sequence);

  const int context = decoder_->config().context;
  Offer offer = SlicedDrafter::offer(sequence, std::min(max, context - sequence.length()));
  const int uncomputed =
      shadow.leased ? shadow.sequence->uncomputed() : sequence.length() - shadow.cached;
  // The tokens of the last round go in with the first pass.
  offer.backlog = uncomputed > std::ssize(sequence.chosen()) ? uncomputed - 1 : 0;
  return offer;
}

bool SmallModelDrafter::make_room(Shadow& shadow, int drafts) {
  Sequence& sequence = *shadow.sequence;
  if (sequence.phase() == Phase::waiting && cache_.acquire(sequence, 0)) restore(shadow);
  return shadow.leased && cache_.grow(sequence, drafts);
}

/// Its sequence goes without drafts until this has ended. Alone, it keeps no other stream waiting.
void SmallModelDrafter::restore(Shadow& shadow) {
  const std::chrono::milliseconds patience(shadows_.size() == 1 ? 250 : 2);
  shadow.leased = cache_.restore(*shadow.sequence, patience).has_value();
}

void SmallModelDrafter::add_segment(Sequence& shadow, int count, int outputs) {
  const Lease& lease = shadow.lease();
  step_.add(shadow.tokens().subspan(lease.computed, count),
            {.position = lease.computed,
             .state_from = lease.state,
             .state_to = lease.slot,
             .outputs = outputs},
            lease.pages);
}

/// No more than a chunk in a round, so that the other streams keep flowing. A sequence that is
/// still behind after that gets no drafts yet.
int SmallModelDrafter::catch_up(std::span<Proposal> proposals) {
  constexpr int few = 16;
  const int tail = std::min(few, decoder_->capacity().rows / static_cast<int>(proposals.size()));
  int room = chunk_;
  for (Proposal& proposal : proposals) {
    Shadow& shadow = shadows_.at(proposal.sequence);
    Sequence& sequence = *shadow.sequence;
    const auto is_behind = [&] {
      return sequence.uncomputed() > std::min(tail, cache_.until_snapshot(sequence));
    };
    const bool has_room = make_room(shadow, proposal.count);
    while (has_room && room > 0 && is_behind()) {
      const int count =
          std::min({room, cache_.until_snapshot(sequence), sequence.uncomputed() - 1});
      step_.clear();
      add_segment(sequence, count, 0);
      decoder_->forward(step_);
      cache_.advance(sequence, count);
      room -= count;
    }
    if (!has_room || is_behind()) proposal.count = 0;
  }
  return chunk_ - room;
}

void SmallModelDrafter::propose(std::span<Proposal> proposals) {
  const bool recurrent = decoder_->slots().stride > 0;
  for (int depth = 0; !(proposals = worth_a_pass(proposals, depth)).empty(); ++depth) {
    step_.clear();
    for (const Proposal& proposal : proposals) {
      Sequence& shadow = *shadows_.at(proposal.sequence).sequence;
      if (depth == 0) {
        add_segment(shadow, shadow.uncomputed(), 1);
        continue;
      }
      // Drafts are never committed, so a recurrent state goes over all of them again.
      const int first = recurrent ? 0 : depth - 1;
      const Lease& lease = shadow.lease();
      step_.add(std::span(proposal.drafts).subspan(first),
                {.position = lease.computed + first, .state_from = lease.state, .outputs = 1},
                lease.pages);
    }
    decoder_->forward(step_);
    for (std::size_t i = 0; depth == 0 && i < proposals.size(); ++i) {
      cache_.advance(*shadows_.at(proposals[i].sequence).sequence, step_.segments[i].rows);
    }
    sample(logits(decoder_->hidden(), proposals), 0, proposals);
  }
}

void SmallModelDrafter::release(const Sequence& sequence) {
  SlicedDrafter::release(sequence);
  const auto entry = shadows_.extract(&sequence);
  if (!entry || entry.mapped().sequence->phase() == Phase::waiting) return;
  Sequence& shadow = *entry.mapped().sequence;
  if (sequence.failed()) shadow.fail(std::make_exception_ptr(std::exception()));
  cache_.release(shadow);
  cache_.settle(shadow);
}

}  // namespace weir::engine
