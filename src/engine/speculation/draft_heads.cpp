#include "engine/speculation/draft_heads.h"

#include <algorithm>
#include <array>

namespace weir::engine {
namespace {

Token newest(const Proposal& proposal) {
  return proposal.drafts.empty() ? proposal.sequence->tokens().back() : proposal.drafts.back();
}

}  // namespace

void MtpDrafter::propose(std::span<Proposal> proposals) {
  for (int depth = 0; !(proposals = worth_a_pass(proposals, depth)).empty(); ++depth) {
    step_.clear();
    for (const Proposal& proposal : proposals) {
      const Lease& lease = proposal.sequence->lease();
      step_.add(std::array{newest(proposal)},
                {.position = lease.computed + depth, .state_from = lease.state}, lease.pages,
                proposal.images);
    }
    const ops::Rows hidden = depth == 0 ? mtp_.begin(step_) : mtp_.extend(step_);
    sample(logits({hidden}, proposals), 0, proposals);
  }
}

void DflashDrafter::propose(std::span<Proposal> proposals) {
  while (!proposals.empty()) {
    const std::size_t count = std::min<std::size_t>(proposals.size(), dflash_.max_blocks());
    draft_blocks(proposals.first(count));
    proposals = proposals.subspan(count);
  }
}

void DflashDrafter::draft_blocks(std::span<Proposal> proposals) {
  const checkpoint::DflashConfig& config = dflash_.config();
  step_.clear();
  for (const Proposal& proposal : proposals) {
    const Lease& lease = proposal.sequence->lease();
    dflash_.add_block(step_, newest(proposal), lease.computed, lease.pages);
  }
  // Every first draft, then every second, and so on: the order in which they are sampled.
  std::vector<std::int32_t> rows;
  for (int depth = 0; depth < proposals[0].count; ++depth) {
    for (int i = 0; i < std::ssize(wanting(proposals, depth)); ++i) {
      rows.push_back(i * config.block + depth + 1);
    }
  }
  const ops::Input drafted = dflash_.draft(step_, rows);
  const ops::Rows scores = logits(drafted, proposals);
  const std::size_t rank = config.selector_rank;
  const std::vector<float> keys = rank > 0 ? dflash_.selector_keys(drafted) : std::vector<float>();
  const std::vector<ops::Sample> best =
      rank > 0 ? best_of_each(scores) : std::vector<ops::Sample>();

  for (int depth = 0, row = 0; !(proposals = wanting(proposals, depth)).empty(); ++depth) {
    std::vector<Shortlist> shortlists;
    for (std::size_t i = 0; rank > 0 && i < proposals.size(); ++i) {
      shortlists.push_back(shortlist(proposals[i], best[row + i].choice,
                                     std::span(keys).subspan((row + i) * rank, rank)));
    }
    sample(scores, row, proposals, shortlists);
    row += static_cast<int>(proposals.size());
  }
}

std::vector<ops::Sample> DflashDrafter::best_of_each(ops::Rows logits) {
  const int count = std::min(dflash_.config().selector_top_k, logits.width);
  std::vector<ops::SamplingParams> params(logits.count, {.logprobs = count, .forced = 0});
  for (int row = 0; row < logits.count; ++row) params[row].row = row;
  std::vector<ops::Sample> samples(params.size());
  device_.sample(logits, params, samples);
  return samples;
}

DflashDrafter::Shortlist DflashDrafter::shortlist(const Proposal& proposal, const ScoredToken& best,
                                                  std::span<const float> key) const {
  std::vector<Token> candidates(best.top.size());
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    candidates[i] = slice().token(best.top[i].token);
  }
  const std::vector<float> affinities = dflash_.affinities(key, newest(proposal), candidates);
  Shortlist list(candidates.size());
  for (std::size_t i = 0; i < list.size(); ++i) list[i] = {best.top[i].token, affinities[i]};
  return list;
}

}  // namespace weir::engine
