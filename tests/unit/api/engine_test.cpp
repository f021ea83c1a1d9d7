// The public API, as a program would use it.

#include <cmath>
#include <future>

#include "support/testing.h"
#include "weir/weir.h"

namespace weir {
namespace {

class PublicApi : public testing::Test {
 protected:
  Request request(std::string_view text, int tokens) const {
    return {.prompt = model.prompt(text),
            .sampling = {.seed = 1},
            .max_tokens = tokens,
            .ignore_eos = true,
            .logprobs = 2};
  }

  Model model = Model::open("random:tiny");
  Engine engine{model, {.context = 200}};
};

TEST_F(PublicApi, DeltasAddUpToTheReply) {
  std::string text;
  std::vector<Token> tokens;
  const Reply reply =
      engine
          .submit(request("Hello", 50), {.on_delta =
                                             [&](const Delta& delta) {
                                               text += delta.text;
                                               tokens.insert(tokens.end(), delta.tokens.begin(),
                                                             delta.tokens.end());
                                             }})
          .wait();
  EXPECT_EQ(text, reply.text);
  EXPECT_EQ(tokens, reply.tokens);
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
  EXPECT_EQ(reply.timings.cache_n + reply.timings.prompt_n, 5);
  EXPECT_EQ(reply.timings.predicted_n, 50);
  ASSERT_EQ(reply.logprobs.size(), 50U);
  EXPECT_EQ(reply.logprobs[0].top.size(), 2U);
}

TEST_F(PublicApi, RequestsFromManyThreadsGetTheirLoneReplies) {
  std::vector<std::future<Reply>> replies(20);
  for (int i = 0; i < 20; ++i) {
    replies[i] =
        std::async([&, i] { return engine.generate(request(std::string(i + 1, 'a'), 20)); });
  }
  Engine other(model, {.isa = Isa::automatic, .threads = 1, .chunk = 3});
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(replies[i].get().tokens, other.generate(request(std::string(i + 1, 'a'), 20)).tokens);
  }
}

TEST_F(PublicApi, AStopStringEndsTheAnswer) {
  Request stopping = request("x", 50);
  stopping.sampling.logit_bias = {{model.tokenize("a")[0], 1000}};
  stopping.stop = {"aaa"};
  const Reply reply = engine.generate(stopping);
  EXPECT_EQ(reply.text, "");
  EXPECT_EQ(reply.tokens.size(), 3U);
  EXPECT_EQ(reply.stop_string, "aaa");
}

TEST_F(PublicApi, TheContextBoundsThePromptAndTheReply) {
  EXPECT_EQ(engine.generate(request(std::string(190, 'a'), 50)).tokens.size(), 10U);
  EXPECT_TRUE(test::fails_with(ErrorKind::context_overflow,
                               "has 200 tokens, but the context holds 200",
                               [&] { engine.submit(request(std::string(200, 'a'), 1)); }));
}

TEST_F(PublicApi, LogitsAndScoresAgree) {
  Request scoring = request("Some words", 0);
  scoring.score_prompt = true;
  const Reply reply = engine.generate(scoring);
  ASSERT_EQ(reply.prompt_logprobs.size(), 9U);
  std::size_t index = 4;
  engine.logits(scoring.prompt.tokens, 4, [&](std::span<const float> logits) {
    double total = 0;
    for (const float logit : logits) total += std::exp(double{logit});
    EXPECT_NEAR(reply.prompt_logprobs[index - 1].logprob,
                logits[scoring.prompt.tokens[index]] - std::log(total), 1e-5);
    ++index;
  });
  EXPECT_EQ(index, 10U);
}

TEST_F(PublicApi, DroppingTheEngineEndsItsRequests) {
  std::optional<Engine> brief(std::in_place, model);
  Request endless = request("x", 0);
  endless.max_tokens.reset();
  const Generation generation = brief->submit(endless);
  brief.reset();
  EXPECT_EQ(generation.wait().finish_reason, FinishReason::cancelled);
}

TEST_F(PublicApi, BadSettingsAreRefusedByName) {
  const std::pair<const char*, Request> cases[] = {
      {"temperature", {.sampling = {.temperature = -1}}},
      {"temperature", {.sampling = {.temperature = NAN}}},
      {"temperature", {.sampling = {.temperature = INFINITY}}},
      {"top_k", {.sampling = {.top_k = -2}}},
      {"top_p", {.sampling = {.top_p = 0}}},
      {"min_p", {.sampling = {.min_p = 1.5F}}},
      {"presence_penalty", {.sampling = {.presence_penalty = NAN}}},
      {"repetition_penalty", {.sampling = {.repetition_penalty = 0}}},
      {"logit_bias", {.sampling = {.logit_bias = {{1, INFINITY}}}}},
      {"logit_bias", {.prompt = {{1}}, .sampling = {.logit_bias = {{1 << 30, 1}}}}},
      {"above the reply's maximum length", {.max_tokens = 1, .min_tokens = 2}},
      {"stop", {.stop = {""}}},
      {"prompt is empty", {}},
      {"token -1", {.prompt = {{-1}}}},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(test::fails_with(ErrorKind::invalid_argument, bad.first,
                                 [&] { engine.submit(bad.second); }));
  }
}

}  // namespace
}  // namespace weir
