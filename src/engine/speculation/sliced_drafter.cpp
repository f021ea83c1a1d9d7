#include "engine/speculation/sliced_drafter.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "engine/speculation/round.h"

namespace weir::engine {
namespace {

constexpr float first_chance = 0.7F;    // Until there is evidence.
constexpr int recent_context = 4096;    // The tokens of a prompt that the slice takes in.
constexpr float widening_share = 0.2F;  // Missing more than this costs more than the whole head.

}  // namespace

Offer SlicedDrafter::offer(const Sequence& sequence, int max) {
  Record& record = records_[&sequence];
  const bool is_new = record.seen == 0;
  if (is_new) record.seen = std::max(sequence.length() - recent_context, 0);
  for (; record.seen < sequence.length(); ++record.seen) {
    const bool held = slice_.include(sequence.tokens()[record.seen]);
    if (!is_new) record.missed += ((held ? 0 : 1) - record.missed) / Tally::request_window;
  }

  const float usual = first_.chance(first_chance);
  const float first = record.first.chance(usual);
  // Later drafts are right about as often as first ones, by whatever ratio holds for the engine.
  const float later = record.later.chance(std::min(first * later_.chance(usual) / usual, 0.98F));
  record.grades.clear();
  record.chance = 1;
  record.later_chance = later;
  Offer offer;
  for (float chance = first; std::ssize(offer.chances) < max; chance *= later) {
    offer.chances.push_back(chance);
  }
  return offer;
}

void SlicedDrafter::learn(const Sequence& sequence) {
  Record& record = records_.at(&sequence);
  const int accepted = count_accepted(sequence.drafts(), sequence.chosen());
  // A probe that succeeds opens the question again.
  if (accepted > 0 && sequence.length() - record.judged_at >= Controller::probe_rounds) {
    record.first.fade(0.25F);
    record.later.fade(0.25F);
  }
  record.judged_at = sequence.length();
  for (int i = 0; i < count_judged(sequence.drafts(), sequence.chosen()); ++i) {
    (i == 0 ? record.first : record.later).add(i < accepted, Tally::request_window);
    (i == 0 ? first_ : later_).add(i < accepted, Tally::engine_window);
    if (record.grades.empty()) continue;
    all_.add(i < accepted, Tally::engine_window);
    by_grade_[record.grades[i]].add(i < accepted, Tally::engine_window);
  }
}

std::span<Proposal> SlicedDrafter::wanting(std::span<Proposal> proposals, int depth) {
  const auto wants = [&](const Proposal& proposal) { return proposal.count > depth; };
  return {proposals.begin(), std::ranges::partition_point(proposals, wants)};
}

std::span<Proposal> SlicedDrafter::worth_a_pass(std::span<Proposal> proposals, int depth) const {
  const auto pays = [&](const Proposal& proposal) {
    if (depth == 0 || proposal.bars.empty()) return true;
    const Record& record = records_.at(proposal.sequence);
    return proposal.doubtful == 0 &&
           record.chance * record.later_chance >= proposal.bars[depth].draft;
  };
  proposals = wanting(proposals, depth);
  while (!proposals.empty() && !pays(proposals.back()))
    proposals = proposals.first(proposals.size() - 1);
  return proposals;
}

/// A grade's record moves the odds of the request's own. So where a network's confidence says
/// nothing, it changes nothing.
void SlicedDrafter::grade(Proposal& proposal, float logprob) {
  Record& record = records_.at(proposal.sequence);
  const int last = static_cast<int>(by_grade_.size()) - 1;
  const int grade = std::min(static_cast<int>(std::exp(logprob) * by_grade_.size()), last);
  const std::size_t depth = record.grades.size();
  record.grades.push_back(grade);

  const auto odds = [](float chance) { return (chance + 0.01F) / (1.01F - chance); };
  const float usual = all_.chance(first_chance);
  const float own =
      depth == 0 ? record.first.chance(first_.chance(first_chance)) : record.later_chance;
  const float moved = odds(own) * odds(by_grade_[grade].chance(usual)) / odds(usual);
  record.chance *= moved / (1 + moved);
  // A first draft is always verified, so that every grade keeps being judged.
  if (depth == 0) return;
  if (proposal.doubtful > 0 || record.chance < proposal.bars[depth].verify) ++proposal.doubtful;
}

ops::Rows SlicedDrafter::logits(const ops::Input& input, std::span<const Proposal> proposals) {
  return slice_.logits(input, std::ranges::any_of(proposals, [&](const Proposal& proposal) {
                         return records_.at(proposal.sequence).missed > widening_share;
                       }));
}

void SlicedDrafter::sample(ops::Rows logits, int first_row, std::span<Proposal> proposals,
                           std::span<const Shortlist> shortlists) {
  const std::size_t count = proposals.size();
  std::vector<ops::SamplingParams> params(count);
  std::vector<std::vector<ops::Adjustment>> adjustments(count);
  std::vector<std::vector<std::uint64_t>> masks(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<ops::Adjustment>& changes = adjustments[i];
    ops::SamplingParams& draw = params[i] =
        proposals[i].sequence->processor().ahead(proposals[i].drafts, changes);
    for (ops::Adjustment& change : changes) change.token = slice_.column(change.token);
    std::erase_if(changes, [](const ops::Adjustment& change) { return change.token < 0; });
    if (!shortlists.empty()) {
      masks[i].resize(divide_up(logits.width, 64));
      for (const auto& [column, bias] : shortlists[i]) {
        masks[i][column / 64] |= std::uint64_t{1} << column % 64;
        const auto found = std::ranges::find(changes, column, &ops::Adjustment::token);
        (found != changes.end() ? *found : changes.emplace_back(ops::Adjustment{column})).bias +=
            bias;
      }
    }
    draw.row = first_row + static_cast<int>(i);
    draw.adjustments = changes;
    draw.allowed = masks[i];
    draw.tokens = slice_.columns_below(draw.tokens);
    draw.ids = slice_.device_ids();
    if (!proposals[i].bars.empty()) draw.logprobs = 0;
  }
  std::vector<ops::Sample> samples(count);
  device_.sample(logits, params, samples);
  // A sample that faults gives token 0, which is as harmless as any other wrong draft.
  for (std::size_t i = 0; i < count; ++i) {
    proposals[i].drafts.push_back(slice_.token(samples[i].choice.token));
    if (params[i].logprobs) grade(proposals[i], samples[i].choice.logprob);
  }
}

}  // namespace weir::engine
