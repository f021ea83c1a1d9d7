#include "engine/scheduler.h"

#include <cmath>
#include <set>

#include "engine/rig.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

class Scheduling : public testing::Test {
 protected:
  Rig roomy{{}};
};

TEST_F(Scheduling, JobsThatJoinLeaveAndArePreemptedGetTheirLoneReplies) {
  const auto make = [](int seed) {
    test::Random random(seed);
    Job made = job(random.tokens(random.between(1, 130), tokens), random.between(1, 120),
                   {.temperature = 1, .top_p = 0.9F, .presence_penalty = 0.5F, .seed = seed});
    if (seed % 3 == 0) goal(made).score_from = 1;
    return made;
  };
  Rig tight({.chunk = 24, .pages = 4, .slots = 2});
  test::Random random(0);
  std::vector<std::shared_ptr<Recorder>> together;
  for (int seed = 0; seed < 14; ++seed) {
    together.push_back(tight.add(make(seed)));
    for (int steps = random.between(0, 9); steps > 0; --steps) tight.scheduler.step();
  }
  tight.drain();
  EXPECT_GT(tight.scheduler.stats().preemptions, 0U);
  for (int seed = 0; seed < 14; ++seed) {
    const auto alone = roomy.run(make(seed));
    EXPECT_EQ(together[seed]->reason, FinishReason::length);
    EXPECT_EQ(together[seed]->tokens, alone->tokens) << seed;
    EXPECT_TRUE(test::same_bits(together[seed]->logprobs, alone->logprobs)) << seed;
    EXPECT_TRUE(test::same_bits(together[seed]->prompt_logprobs, alone->prompt_logprobs)) << seed;
  }
}

TEST_F(Scheduling, AReplyReadAsAPromptHasTheSameLogprobs) {
  const auto reply = roomy.run(job({5}, 80, {.temperature = 1, .seed = 1}));
  Job scoring = job({5}, 0);
  scoring.prompt.insert(scoring.prompt.end(), reply->tokens.begin(), reply->tokens.end());
  goal(scoring).score_from = 1;
  const auto scored = roomy.run(std::move(scoring));
  EXPECT_TRUE(scored->tokens.empty());
  EXPECT_TRUE(test::same_bits(scored->prompt_logprobs, reply->logprobs));
}

TEST_F(Scheduling, ACancelledOrFailedJobEndsAlone) {
  const auto healthy = roomy.add(job({1, 2}, 9));
  const auto cancelled = roomy.add(job({3}, 9));
  const auto throwing = roomy.add(job({4}, 9));
  Job impossible = job({5}, 9, {.logit_bias = {{0, -INFINITY}}});
  goal(impossible).vocabulary = 1;
  const auto refused = roomy.add(std::move(impossible));
  cancelled->after_token = [](Recorder& self) { self.cancelled = self.tokens.size() == 3; };
  throwing->after_token = [](Recorder&) { throw Error(ErrorKind::internal, "from the sink"); };
  roomy.drain();
  EXPECT_EQ(cancelled->reason, FinishReason::cancelled);
  EXPECT_EQ(cancelled->tokens.size(), 3U);
  EXPECT_TRUE(test::fails_with(ErrorKind::internal, "from the sink",
                               [&] { std::rethrow_exception(throwing->failure); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::invalid_argument, "no token",
                               [&] { std::rethrow_exception(refused->failure); }));
  EXPECT_EQ(healthy->tokens, roomy.run(job({1, 2}, 9))->tokens);
}

TEST_F(Scheduling, AnEndTokenWaitsForTheMinimum) {
  Job eager = job({1}, 20, {.logit_bias = {{7, 100}}});
  goal(eager).end_tokens = {7};
  goal(eager).min_tokens = 5;
  const auto reply = roomy.run(std::move(eager));
  EXPECT_EQ(reply->reason, FinishReason::stop);
  EXPECT_EQ(reply->tokens.size(), 6U);
  EXPECT_EQ(std::ranges::count(reply->tokens, 7), 1);
}

TEST_F(Scheduling, EachPenaltyCountsWhatItShould) {
  const auto reply = [&](Sampling sampling) {
    sampling.logit_bias = {{10, 1000}, {11, 850}};
    return roomy.run(job({10}, 4, sampling))->tokens;
  };
  EXPECT_EQ(reply({}), (std::vector{10, 10, 10, 10}));
  EXPECT_EQ(reply({.presence_penalty = 200}), (std::vector{10, 11, 10, 10}));
  EXPECT_EQ(reply({.frequency_penalty = 100}), (std::vector{10, 10, 11, 10}));
  EXPECT_EQ(reply({.repetition_penalty = 2}), (std::vector{11, 10, 10, 10}));
}

TEST_F(Scheduling, TheSeedAndThePositionBothChangeTheNoise) {
  const auto reply = [&](int seed) {
    return roomy.run(job({1}, 30, {.temperature = 1e6F, .seed = seed}))->tokens;
  };
  const std::vector<Token> first = reply(1);
  EXPECT_EQ(first, reply(1));
  EXPECT_NE(first, reply(2));
  EXPECT_GT(std::set(first.begin(), first.end()).size(), 20U);
}

TEST_F(Scheduling, AShortPromptOvertakesALongOneWithoutStarvingIt) {
  Rig rig({.chunk = 64});
  test::Random random(0);
  const auto long_one = rig.add(job(random.tokens(640, tokens), 1));
  rig.scheduler.step();
  int steps = 0;
  for (; !long_one->reason && steps < 100; ++steps) {
    const auto short_one = rig.add(job(random.tokens(steps % 2 ? 48 : 2, tokens), 1));
    rig.scheduler.step();
    ASSERT_TRUE(short_one->reason || long_one->reason || steps > 30) << steps;
  }
  EXPECT_LE(steps, 640 / 16);
}

/// A machine on which a step reads the weights or computes, whichever is slower.
TEST(PrefillBudget, KeepsStreamsFlowingAtLittleCostToThePrompt) {
  for (const double tokens_per_step : {2.0, 15.0, 100.0}) {
    for (const int streams : {1, 8}) {
      const auto cost = [&](int decoding, int count, int position) {
        return std::max(1.0, (decoding + count) / tokens_per_step) + 0.1 * decoding +
               count * (position / 4096.0) / tokens_per_step;
      };
      PrefillBudget budget(512);
      const auto read = [&](int decoding, int first, double* longest) {
        double total = 0;
        for (int position = first; position < first + 4000;) {
          const int left = first + 4000 - position;
          PrefillBudget::Claim claim{nullptr, position, left, left};
          budget.divide({&claim, 1}, decoding);
          const double seconds = cost(decoding, claim.count, position);
          budget.record(seconds);
          position += claim.count;
          total += seconds;
          *longest = std::max(*longest, seconds);
        }
        return total;
      };
      // The second prompt resumes far deeper than any that has been timed.
      for (const int depth : {0, 30'000}) {
        double longest = 0;
        const double beside = read(streams, depth, &longest);
        EXPECT_LE(longest, 10 * cost(streams, 0, 0)) << tokens_per_step << ' ' << streams;
        EXPECT_LE(beside, 1.4 * read(0, depth, &longest)) << tokens_per_step << ' ' << streams;
      }
    }
  }
}

}  // namespace
}  // namespace weir::engine
