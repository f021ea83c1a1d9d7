#include "cpu/ops/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/math.h"

namespace weir::cpu {
namespace {

constexpr int stretch = 256;  // Logits that are skipped at once if none of them can matter.

constexpr auto ranks_before = [](const auto& a, const auto& b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token);
};

/// Weights are added up as integers, so that their order does not change the sum.
constexpr float min_weight = 0x1p-40F;
std::uint64_t mass_of(float weight) { return static_cast<std::int64_t>(weight / min_weight); }

}  // namespace

ops::Sample Sampler::draw(std::span<const float> logits, const ops::SamplingParams& draw) {
  const float largest = kernels_.maximum(logits.data(), static_cast<int>(logits.size()));
  if (!std::isfinite(largest)) return {.fault = ops::Sample::Fault::non_finite_logit};
  const std::optional<Token> token = draw.forced ? draw.forced : choose(logits, draw);
  if (!token) return {.fault = ops::Sample::Fault::nothing_allowed};
  ops::Sample drawn{.choice = {.token = *token}};
  if (draw.logprobs) score(logits, largest, *draw.logprobs, drawn.choice);
  return drawn;
}

std::optional<Token> Sampler::choose(std::span<const float> logits,
                                     const ops::SamplingParams& draw) {
  adjust(logits, draw);
  const bool greedy = draw.temperature == 0;
  keep_best(scores_, greedy ? 1 : std::clamp(draw.top_k, 1, draw.tokens));
  if (candidates_.empty()) return std::nullopt;
  if (greedy) return candidates_[0].token;

  const float best = candidates_[0].score;
  const float factor = std::min(1 / draw.temperature, std::numeric_limits<float>::max());
  std::uint64_t total = 0;
  if (draw.top_k > 0) {
    weigh_best(best, factor);
    for (const Candidate& candidate : candidates_) total += mass_of(candidate.weight);
  } else {
    total = weigh_all(best, factor, draw);
  }
  if (draw.top_p < 1) keep_nucleus(std::llround(static_cast<double>(total) * draw.top_p));
  return race(draw);
}

void Sampler::adjust(std::span<const float> logits, const ops::SamplingParams& draw) {
  scores_.assign(logits.begin(), logits.begin() + draw.tokens);
  for (const ops::Adjustment& change : draw.adjustments) {
    if (change.token >= draw.tokens) continue;
    const float biased = scores_[change.token] + change.bias;
    const float scaled = biased > 0 ? biased / change.repetition : biased * change.repetition;
    scores_[change.token] = std::min(scaled - change.penalty, std::numeric_limits<float>::max());
  }
  if (draw.allowed.empty()) return;
  for (int first = 0; first < draw.tokens; first += 64) {
    const std::size_t word = first / 64;
    std::uint64_t banned = word < draw.allowed.size() ? ~draw.allowed[word] : ~std::uint64_t{0};
    const int count = std::min(64, draw.tokens - first);
    if (banned == ~std::uint64_t{0}) {
      std::fill_n(&scores_[first], count, -INFINITY);
      continue;
    }
    for (; std::countr_zero(banned) < count; banned &= banned - 1) {
      scores_[first + std::countr_zero(banned)] = -INFINITY;
    }
  }
}

/// Leaves the `count` best tokens that are not banned in `candidates_`, best first.
void Sampler::keep_best(std::span<const float> scores, int count) {
  candidates_.clear();
  float floor = -INFINITY;
  const auto prune = [&] {
    if (std::ssize(candidates_) < count) return;
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1, ranks_before);
    candidates_.resize(count);
    floor = candidates_.back().score;
  };
  const int size = static_cast<int>(scores.size());
  for (int first = 0; first < size; first += stretch) {
    const int end = std::min(first + stretch, size);
    if (kernels_.maximum(&scores[first], end - first) <= floor) continue;
    for (Token token = first; token < end; ++token) {
      if (scores[token] > floor) candidates_.push_back({scores[token], token});
    }
    if (std::ssize(candidates_) >= 2 * std::ptrdiff_t{count}) prune();
  }
  prune();
  std::ranges::sort(candidates_, ranks_before);
}

void Sampler::weigh_best(float best, float factor) {
  const int count = static_cast<int>(candidates_.size());
  weights_.resize(count);
  std::ranges::transform(candidates_, weights_.begin(), &Candidate::score);
  kernels_.exponentiate(weights_.data(), best, factor, weights_.data(), count);
  for (int i = 0; i < count; ++i) candidates_[i].weight = weights_[i];
}

/// Makes a candidate of every token that could survive top-p, and returns the mass of all tokens.
std::uint64_t Sampler::weigh_all(float best, float factor, const ops::SamplingParams& draw) {
  weights_.resize(scores_.size());
  const float sum =
      kernels_.exponentiate(scores_.data(), best, factor, weights_.data(), draw.tokens);
  // All the tokens below this weigh less together than what top-p cuts off.
  const float floor = std::max(min_weight, (1 - draw.top_p) * sum / draw.tokens / 2);
  candidates_.clear();
  std::uint64_t total = 0;
  for (Token token = 0; token < draw.tokens; ++token) {
    total += mass_of(weights_[token]);
    if (weights_[token] >= floor) candidates_.push_back({scores_[token], token, weights_[token]});
  }
  return total;
}

/// Keeps the fewest best candidates that have this much mass, by halving the undecided range.
void Sampler::keep_nucleus(std::uint64_t mass) {
  auto kept = candidates_.begin();
  auto cut = candidates_.end();
  while (cut - kept > 1) {
    const auto middle = kept + (cut - kept) / 2;
    std::nth_element(kept, middle, cut, ranks_before);
    std::uint64_t half = 0;
    for (auto it = kept; it != middle; ++it) half += mass_of(it->weight);
    if (half >= mass) {
      cut = middle;
    } else {
      mass -= half;
      kept = middle;
    }
  }
  candidates_.erase(cut, candidates_.end());
}

Token Sampler::race(const ops::SamplingParams& draw) const {
  const float floor = std::max(draw.min_p, min_weight);
  Token winner = candidates_[0].token;
  double best_time = INFINITY;
  for (const Candidate& candidate : candidates_) {
    if (candidate.weight < floor) continue;
    const Token id = draw.ids ? draw.ids[candidate.token] : candidate.token;
    const auto bits = static_cast<std::int64_t>(math::random_bits(draw.noise, id) >> 12);
    const double uniform = (static_cast<double>(bits) + 0.5) * 0x1p-52;
    // The variate -log(1 - u) is above u, so most tokens lose without a logarithm.
    if (uniform > 1.001 * best_time * candidate.weight) continue;
    const double time = -math::log(1 - uniform) / candidate.weight;
    if (time < best_time || (time == best_time && candidate.token < winner)) {
      best_time = time;
      winner = candidate.token;
    }
  }
  return winner;
}

void Sampler::score(std::span<const float> logits, float largest, int alternatives,
                    ScoredToken& choice) {
  weights_.resize(stretch);
  double total = 0;
  for (std::size_t first = 0; first < logits.size(); first += stretch) {
    const int count = static_cast<int>(std::min<std::size_t>(stretch, logits.size() - first));
    total += kernels_.exponentiate(&logits[first], largest, 1, weights_.data(), count);
  }
  const double log_total = math::log(total);
  const auto logprob = [&](Token token) {
    return static_cast<float>(double{logits[token]} - largest - log_total);
  };
  choice.logprob = logprob(choice.token);
  if (alternatives == 0) return;
  keep_best(logits, alternatives);
  for (const Candidate& best : candidates_) choice.top.push_back({best.token, logprob(best.token)});
}

}  // namespace weir::cpu
