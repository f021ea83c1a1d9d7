#include "engine/scheduler.h"

#include <cmath>
#include <functional>
#include <set>

#include "cpu/device.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

struct Recorder final : Sink {
  void on_prompt_token(const ScoredToken& token) override {
    prompt_logprobs.push_back(token.logprob);
  }
  bool on_token(const ScoredToken& token, bool) override {
    tokens.push_back(token.token);
    logprobs.push_back(token.logprob);
    if (after_token) after_token(*this);
    return false;
  }
  void on_finish(FinishReason why, const Timings&) override { reason = why; }
  void on_failure(std::exception_ptr error) noexcept override { failure = error; }

  std::function<void(Recorder&)> after_token;
  std::vector<Token> tokens;
  std::vector<float> logprobs;
  std::vector<float> prompt_logprobs;
  std::optional<FinishReason> reason;
  std::exception_ptr failure;
};

class Scheduling : public testing::Test {
 protected:
  static constexpr int tokens = 256;

  struct Rig {
    Rig(int chunk, int pages, int slots)
        : decoder(*checkpoint::make_random("tiny"), *device, Quant::q8,
                  {chunk + slots, 4, pages, slots}),
          scheduler(decoder, chunk) {}

    std::shared_ptr<Recorder> add(Job job) {
      auto recorder = std::make_shared<Recorder>();
      job.sink = recorder;
      scheduler.add(std::move(job));
      return recorder;
    }
    void drain() {
      while (!scheduler.idle()) scheduler.step();
    }
    std::shared_ptr<Recorder> run(Job job) {
      auto recorder = add(std::move(job));
      drain();
      return recorder;
    }

    std::unique_ptr<ops::Device> device = cpu::make_device(cpu::kernels_for(Isa::automatic), 2);
    model::Decoder decoder;
    Scheduler scheduler;
  };

  static Job job(std::vector<Token> prompt, int max_tokens, Sampling sampling = {}) {
    return {.prompt = std::move(prompt),
            .sampling = std::move(sampling),
            .tokens = tokens,
            .max_tokens = max_tokens,
            .logprobs = 0};
  }

  Rig roomy{256, 32, 4};
};

TEST_F(Scheduling, JobsThatJoinLeaveAndArePausedGetTheirLoneReplies) {
  const auto make = [](int seed) {
    test::Random random(seed);
    Job made = job(random.tokens(random.between(1, 130), tokens), random.between(1, 120),
                   {.temperature = 1, .top_p = 0.9F, .presence_penalty = 0.5F, .seed = seed});
    if (seed % 3 == 0) made.score_from = 1;
    return made;
  };
  Rig tight(24, 6, 4);
  test::Random random(0);
  std::vector<std::shared_ptr<Recorder>> together;
  for (int seed = 0; seed < 14; ++seed) {
    together.push_back(tight.add(make(seed)));
    for (int steps = random.between(0, 9); steps > 0; --steps) tight.scheduler.step();
  }
  tight.drain();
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
  scoring.score_from = 1;
  const auto scored = roomy.run(std::move(scoring));
  EXPECT_TRUE(scored->tokens.empty());
  EXPECT_TRUE(test::same_bits(scored->prompt_logprobs, reply->logprobs));
}

TEST_F(Scheduling, ACancelledOrFailedJobEndsAlone) {
  const auto healthy = roomy.add(job({1, 2}, 9));
  const auto cancelled = roomy.add(job({3}, 9));
  const auto throwing = roomy.add(job({4}, 9));
  Job impossible = job({5}, 9, {.logit_bias = {{0, -INFINITY}}});
  impossible.tokens = 1;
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
  eager.end_tokens = {7};
  eager.min_tokens = 5;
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

}  // namespace
}  // namespace weir::engine
