#include "cpu/ops/sampler.h"

#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "support/instruction_sets.h"
#include "support/random.h"

namespace weir::cpu {
namespace {

using Fault = ops::Sample::Fault;

ops::Sample draw(const std::vector<float>& logits, ops::SamplingParams settings) {
  if (settings.tokens == 0) settings.tokens = static_cast<int>(logits.size());
  return Sampler(kernels_for(Isa::automatic)).draw(logits, settings);
}

/// The distribution that the settings call for, by sorting everything.
std::map<Token, double> oracle(const std::vector<float>& logits,
                               const ops::SamplingParams& settings) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Token token) { return logits[token]; });
  if (settings.top_k > 0) order.resize(std::min<std::size_t>(settings.top_k, order.size()));
  const auto weight = [&](Token token) {
    return std::exp(double{logits[token] - logits[order[0]]} / settings.temperature);
  };
  double total = 0;
  for (const Token token : order) total += weight(token);
  std::map<Token, double> kept;
  double mass = 0;
  for (const Token token : order) {
    if (mass >= settings.top_p * total || weight(token) < settings.min_p) break;
    mass += kept[token] = weight(token);
  }
  for (auto& [token, probability] : kept) probability /= mass;
  return kept;
}

TEST(Sampler, IsGumbelMaxOverWhatASortWouldKeep) {
  test::Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<float> logits = random.normals(random.between(1, 1500), 3);
    if (trial % 3 == 0) std::ranges::transform(logits, logits.begin(), roundf);  // Many ties.
    const ops::SamplingParams settings{.temperature = random.pick(std::array{0.3F, 1.F, 2.5F}),
                                       .top_k = random.pick(std::array{0, 0, 1, 20, 700}),
                                       .top_p = random.pick(std::array{1.F, 0.9513F, 0.3137F}),
                                       .min_p = random.pick(std::array{0.F, 0.F, 0.1F}),
                                       .noise = math::mix(trial),
                                       .tokens = static_cast<int>(logits.size())};
    std::pair<double, Token> best(-INFINITY, 0);
    for (const auto& [token, probability] : oracle(logits, settings)) {
      const double uniform =
          static_cast<double>(math::random_bits(settings.noise, token)) * 0x1p-64;
      best = std::max(best, {std::log(probability) - std::log(-std::log1p(-uniform)), token});
    }
    for (const test::InstructionSet& set : test::instruction_sets()) {
      ASSERT_EQ(Sampler(*set.kernels).draw(logits, settings).choice.token, best.second)
          << trial << set.name;
    }
  }
}

TEST(Sampler, FrequenciesFollowTheDistribution) {
  constexpr int draws = 40000;
  const std::vector<float> logits = test::Random(2).normals(12, 1.5F);
  ops::SamplingParams settings{.temperature = 0.8F, .top_p = 0.97F};
  std::map<Token, int> counts;
  for (int i = 0; i < draws; ++i) {
    settings.noise = math::random_bits(7, i);
    ++counts[draw(logits, settings).choice.token];
  }
  const std::map<Token, double> expected = oracle(logits, settings);
  ASSERT_EQ(counts.size(), expected.size());
  for (const auto& [token, p] : expected) {
    EXPECT_NEAR(counts[token], draws * p, 4 * std::sqrt(draws * p * (1 - p))) << token;
  }
}

TEST(Sampler, AdjustsAndMasksBeforeItChooses) {
  const std::vector<float> logits = {1, 4, 3, -1, 9};
  const auto greedy = [&](const std::vector<ops::Adjustment>& changes,
                          const std::vector<std::uint64_t>& mask = {}) {
    return draw(logits, {.adjustments = changes, .allowed = mask, .tokens = 4}).choice.token;
  };
  EXPECT_EQ(greedy({}), 1);
  EXPECT_EQ(greedy({{.token = 1, .penalty = 1.5F}}), 2);
  EXPECT_EQ(greedy({{.token = 1, .repetition = 1.5F}}), 2);
  EXPECT_EQ(greedy({{.token = 3, .bias = 5.5F}}), 3);
  EXPECT_EQ(greedy({}, {0b11001}), 0);
  EXPECT_EQ(greedy({{.token = 0, .penalty = 2.5F}, {.token = 3, .repetition = 2}}, {0b1001}), 0);
}

TEST(Sampler, LogprobsAreThoseOfTheWholeHeadBeforeAnySetting) {
  const std::vector<float> logits = test::Random(3).normals(5000, 4);
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  const std::vector<ops::Adjustment> bias = {{.token = 5, .bias = 100}};
  const ScoredToken choice =
      draw(logits, {.temperature = 0.5F, .adjustments = bias, .tokens = 100, .logprobs = 3}).choice;
  EXPECT_EQ(choice.token, 5);
  EXPECT_NEAR(choice.logprob, logits[5] - std::log(total), 2e-6);
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  ASSERT_EQ(choice.top.size(), 3U);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(logits[choice.top[i].token], sorted[i]);
    EXPECT_NEAR(choice.top[i].logprob, sorted[i] - std::log(total), 2e-6);
  }
}

TEST(Sampler, ReportsFaultsAndSurvivesExtremeSettings) {
  EXPECT_EQ(draw({1, NAN, 2}, {}).fault, Fault::non_finite_logit);
  EXPECT_EQ(draw({1, INFINITY}, {.temperature = 1}).fault, Fault::non_finite_logit);
  const std::vector<std::uint64_t> nothing = {0};
  EXPECT_EQ(draw({1, 2}, {.allowed = nothing}).fault, Fault::nothing_allowed);
  EXPECT_EQ(draw({1, 3, 2}, {.temperature = 1e-44F}).choice.token, 1);
  EXPECT_EQ(draw({1, 3, 2}, {.temperature = 1, .top_p = 1e-30F}).choice.token, 1);
  const std::vector<std::uint64_t> last = {0b100};
  EXPECT_EQ(draw({1, 3, 2}, {.temperature = 3e38F, .top_p = 0.5F, .allowed = last}).choice.token,
            2);
}

}  // namespace
}  // namespace weir::cpu
