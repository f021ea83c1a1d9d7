#include "engine/logits_processor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/math.h"

namespace weir::engine {

LogitsProcessor::LogitsProcessor(const Generate& goal, std::span<const Token> prompt)
    : goal_(goal) {
  for (const auto& [token, bias] : goal.sampling.logit_bias) adjustment(token).bias = bias;
  if (const float repetition = goal.sampling.repetition_penalty.value_or(1); repetition != 1) {
    for (const Token token : prompt) adjustment(token).repetition = repetition;
  }
}

ops::SamplingParams LogitsProcessor::next() {
  const Sampling& sampling = goal_.sampling;
  const auto allowed = goal_.guide ? goal_.guide->allowed() : std::span<const std::uint64_t>{};
  if (goal_.min_tokens > 0) {
    const bool banned = must_go_on(allowed);
    for (const Token token : goal_.end_tokens) {
      const auto bias = sampling.logit_bias.find(token);
      adjustment(token).bias = banned                              ? -INFINITY
                               : bias == sampling.logit_bias.end() ? 0
                                                                   : bias->second;
    }
  }
  ops::SamplingParams params = unadjusted(sampled_);
  params.adjustments = adjustments_;
  params.allowed = allowed;
  params.logprobs = goal_.logprobs;
  return params;
}

void LogitsProcessor::accept(Token token) {
  ++sampled_;
  penalise(adjustment(token), ++uses_[token]);
}

ops::SamplingParams LogitsProcessor::ahead(std::span<const Token> drafts,
                                           std::vector<ops::Adjustment>& adjustments) const {
  adjustments = adjustments_;
  for (const Token draft : drafts) {
    auto change = std::ranges::find(adjustments, draft, &ops::Adjustment::token);
    if (change == adjustments.end()) change = adjustments.insert(change, {.token = draft});
    const auto before = uses_.find(draft);
    penalise(*change, (before == uses_.end() ? 0 : before->second) +
                          static_cast<int>(std::ranges::count(drafts, draft)));
  }
  return unadjusted(sampled_ + static_cast<int>(drafts.size()));
}

/// For that place in the reply.
ops::SamplingParams LogitsProcessor::unadjusted(int place) const {
  const Sampling& sampling = goal_.sampling;
  return {.temperature = sampling.temperature.value_or(0),
          .top_k = sampling.top_k.value_or(0),
          .top_p = sampling.top_p.value_or(1),
          .min_p = sampling.min_p.value_or(0),
          .noise = math::random_bits(math::mix(sampling.seed.value_or(0)), place),
          .tokens = goal_.vocabulary};
}

void LogitsProcessor::penalise(ops::Adjustment& change, int uses) const {
  const Sampling& sampling = goal_.sampling;
  change.repetition = sampling.repetition_penalty.value_or(1);
  change.penalty = sampling.presence_penalty.value_or(0) +
                   sampling.frequency_penalty.value_or(0) * static_cast<float>(uses);
}

ops::Adjustment& LogitsProcessor::adjustment(Token token) {
  const auto [entry, is_new] = index_.try_emplace(token, adjustments_.size());
  if (is_new) adjustments_.push_back({.token = token});
  return adjustments_[entry->second];
}

/// The reply is below its minimum, and the guide leaves it some other way than to end.
bool LogitsProcessor::must_go_on(std::span<const std::uint64_t> allowed) const {
  if (sampled_ >= goal_.min_tokens) return false;
  int others = 0;
  for (const std::uint64_t word : allowed) others += std::popcount(word);
  for (const std::size_t token : goal_.end_tokens) {
    if (token / 64 < allowed.size())
      others -= static_cast<int>(allowed[token / 64] >> token % 64 & 1);
  }
  return allowed.empty() || others > 0;
}

}  // namespace weir::engine
