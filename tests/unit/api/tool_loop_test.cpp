// A trained model's tool calls, through the public API.
#include <map>

#include "support/testing.h"
#include "weir/weir.h"

namespace weir {
namespace {

constexpr const char* practice_model = "build-assets/practice-model/model";

constexpr const char* weather = R"({"type":"function","function":{"name":"get_weather",
    "description":"Get the weather in a city.","parameters":{"type":"object",
    "properties":{"city":{"type":"string"}},"required":["city"]}}})";

constexpr const char* add = R"({"type":"function","function":{"name":"add",
    "description":"Add two numbers.","parameters":{"type":"object",
    "properties":{"a":{"type":"integer"},"b":{"type":"integer"}},"required":["a","b"]}}})";

class ToolLoop : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(std::filesystem::exists(practice_model)) << "scripts/assets makes it";
    engine_ = std::make_unique<Engine>(Model::open(practice_model));
  }

  /// Adds the reply to the conversation, and keeps its calls as they were streamed.
  Reply answer(Conversation& conversation, int max_tokens = 200) {
    streamed_.clear();
    const auto on_delta = [&](const Delta& delta) {
      for (const ToolCallDelta& piece : delta.tool_calls) {
        streamed_[piece.index] += piece.name + piece.arguments + (piece.complete ? "!" : "");
      }
    };
    const Request request = {.prompt = engine_->model().prompt(conversation),
                             .sampling = {.temperature = 0, .presence_penalty = 0},
                             .max_tokens = max_tokens};
    Reply reply = engine_->submit(request, {.on_delta = on_delta}).wait();
    conversation.messages.push_back({"assistant", reply.text, reply.reasoning, reply.tool_calls});
    return reply;
  }

  std::unique_ptr<Engine> engine_;
  std::map<int, std::string> streamed_;
};

TEST_F(ToolLoop, ThinksCallsTwiceAndAnswersFromTheResults) {
  Conversation conversation = {.messages = {{"user", "What is the weather in Oslo and Lima?"}},
                               .tools = {weather, add},
                               .reasoning_effort = "high"};
  const Reply calls = answer(conversation);
  EXPECT_EQ(calls.finish_reason, FinishReason::tool_calls);
  EXPECT_EQ(calls.reasoning, "I should call a tool.");
  EXPECT_EQ(calls.text, "");
  EXPECT_EQ(streamed_[0], R"(get_weather{"city": "Oslo"}!)");
  EXPECT_EQ(streamed_[1], R"(get_weather{"city": "Lima"}!)");

  conversation.messages.insert(conversation.messages.end(), {{"tool", "sunny"}, {"tool", "rainy"}});
  const Reply last = answer(conversation);
  EXPECT_EQ(last.finish_reason, FinishReason::stop);
  EXPECT_EQ(last.text, "It is sunny and rainy.");
}

TEST_F(ToolLoop, NumbersAreNumbersAndACutOffCallIsNotReported) {
  const Conversation question = {{{"user", "Use the tool to add 2 and 3."}}, {weather, add}};
  Conversation conversation = question;
  const Reply whole = answer(conversation);
  ASSERT_EQ(whole.tool_calls.size(), 1U);
  EXPECT_EQ(whole.tool_calls[0].arguments, R"({"a": 2, "b": 3})");

  conversation = question;
  const Reply cut = answer(conversation, static_cast<int>(whole.tokens.size()) - 8);
  EXPECT_EQ(cut.finish_reason, FinishReason::length);
  EXPECT_TRUE(cut.tool_calls.empty());
  EXPECT_EQ(streamed_[0], R"(add{"a": 2, "b": )");
}

}  // namespace
}  // namespace weir
