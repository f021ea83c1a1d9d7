#include "weir/decide.h"

#include <cmath>
#include <future>

#include "decide/answer.h"
#include "support/testing.h"
#include "weir/decision_tasks.h"

namespace weir {
namespace {

using Kind = Question::Kind;
using test::fails_with;

Question levels(int count) {
  return {.id = "q",
          .kind = Kind::score,
          .options = std::vector<Question::Option>(count, {.description = Passage{"a \"level\""}})};
}

Answer answer_with(const Question& question, const std::vector<float>& logits,
                   double temperature = 1) {
  Answer answer = decide::blank_answer(question);
  decide::complete(answer, logits, temperature);
  return answer;
}

TEST(Decision, FollowsTheContractsFormulas) {
  std::vector<float> logits = {0.0023F, 0.116F, 0.6753F, 0.2064F};
  for (float& logit : logits) logit = 2 * std::log(logit) + 7;
  const Answer score = answer_with(levels(4), logits, 2);
  EXPECT_NEAR(score.value, 2.0858, 1e-5);
  EXPECT_NEAR(score.confidence, 0.673, 1e-5);
  EXPECT_EQ(score.legend[0], R"("a \"level\"")");

  const Question choice{.kind = Kind::choice, .options = {{"a"}, {"b"}, {"c"}}};
  const Answer tie = answer_with(choice, {-1000, 3, 3});
  EXPECT_EQ(tie.best, 1);
  EXPECT_NEAR(tie.confidence, 0.25, 1e-12);
  EXPECT_EQ(answer_with(choice, {3e38F, -3e38F, 0}, 1e-300).probabilities,
            (std::vector<double>{1, 0, 0}));
}

TEST(Decision, FitsNoTemperatureUnlessSomeAnswersAreRightAndSomeWrong) {
  const std::vector<Decision> decisions(4, {.answers = {answer_with({}, {0, 2})}});
  const auto fitted = [&](const std::vector<int>& truths) {
    std::vector<DecisionTask> tasks;
    tasks.reserve(truths.size());
    for (const int truth : truths) tasks.push_back({.expected = {truth}});
    return evaluate(tasks, decisions).fitted.value_or(Calibration{0}).temperature;
  };
  EXPECT_NEAR(fitted({1, 1, 1, 0}), 2 / std::log(3), 1e-6);
  EXPECT_EQ(fitted({1, 1, 1, 1}), 0);
  EXPECT_EQ(fitted({1, 0, 0, 0}), 0);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "do not answer", [&] { fitted({1}); }));
}

TEST(Decision, ChecksARequestThatNoJsonCouldGive) {
  const Model model = Model::open("random:tiny-decider");
  const auto refused = [&](std::string_view words, const DecisionRequest& request) {
    return fails_with(ErrorKind::invalid_argument, words,
                      [&] { decision_prompts(model, request); });
  };
  EXPECT_TRUE(refused("repeats the id 'q'", {.questions = {levels(2), levels(3)}}));
  EXPECT_TRUE(refused("repeats the key 'a'",
                      {.questions = {{.kind = Kind::choice, .options = {{"a"}, {"a"}}}}}));
  EXPECT_TRUE(refused("every level", {.questions = {{.kind = Kind::score, .options = {{}}}}}));
  EXPECT_TRUE(refused("two options", {.questions = {{.options = {{"a"}}}}}));
  EXPECT_TRUE(refused("temperature", {.questions = {levels(2)}, .temperature = NAN}));
  const Passage stray{"ab", {{3, Image(1, 1, {0, 0, 0})}}};
  EXPECT_TRUE(refused("past the end", {.state = stray, .questions = {levels(2)}}));
}

TEST(Decision, CanBeCancelledAndOutlivesAListenerThatThrows) {
  Engine engine(Model::open("random:tiny-decider"), {.threads = 1});
  const DecisionRequest request{.questions = {levels(2), {.id = "other"}}};

  // The first listener holds the engine's thread until the second decision has been cancelled.
  std::promise<void> holding;
  std::promise<void> release;
  const PendingDecision first = submit(engine, request, {[&](const Decision&) {
                                         holding.set_value();
                                         release.get_future().wait();
                                         throw Error(ErrorKind::internal, "from the listener");
                                       }});
  holding.get_future().wait();
  const PendingDecision second = submit(engine, request);
  second.cancel();
  release.set_value();

  EXPECT_TRUE(fails_with(ErrorKind::internal, "from the listener", [&] { first.wait(); }));
  EXPECT_TRUE(second.wait().cancelled);
  EXPECT_TRUE(second.wait().answers.empty());
  EXPECT_EQ(submit(engine, request).wait().answers.size(), 2U);
}

}  // namespace
}  // namespace weir
