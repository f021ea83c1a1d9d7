// Formats, tool choices and thinking budgets, through whole models.

#include <filesystem>

#include "jinja/json.h"
#include "support/testing.h"
#include "weir/weir.h"

namespace weir {
namespace {

using Choice = ToolChoice::Kind;
using Format = ResponseFormat::Kind;

TEST(RandomWeights, StillWriteWhatTheSchemaDemands) {
  const Model model = Model::open("random:tiny");
  Engine engine(model, {.context = 600});
  const std::string schema = R"({"type": "object", "required": ["n", "s"], "properties": {
      "n": {"type": "integer", "minimum": 10, "maximum": 12},
      "s": {"type": "string", "minLength": 1, "maxLength": 4}}})";
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const bool by_tool = seed % 3 == 0;
    Request request{.prompt = model.prompt({.messages = {{"user", "Hi"}}, .think = seed % 2 == 0}),
                    .sampling = {.temperature = 1, .top_k = 0, .seed = seed},
                    .thinking_budget = 6};
    if (by_tool) {
      request.prompt.tools = {R"({"function": {"name": "f", "parameters": )" + schema + "}}"};
      request.tool_choice = {Choice::named, "f"};
    } else {
      request.response_format = {Format::json_schema, schema};
    }
    const Reply reply = engine.generate(request);
    ASSERT_EQ(reply.finish_reason, by_tool ? FinishReason::tool_calls : FinishReason::stop);
    const std::string& json = by_tool ? reply.tool_calls.at(0).arguments : reply.text;
    const auto value = jinja::parse_json(json).value_or(false);
    EXPECT_TRUE(value["n"].integer() >= 10 && value["n"].integer() <= 12) << json;
    EXPECT_TRUE(!value["s"].bytes().empty() && value["s"].bytes().size() <= 16) << json;
  }
}

TEST(RandomWeights, ChoicesShareAPreparedRequest) {
  const Model model = Model::open("random:tiny");
  Engine engine(model, {.context = 64});
  const Request request{
      .prompt = model.prompt("Hi"),
      .sampling = {.temperature = 1, .top_k = 0, .seed = 7},
      .response_format = {Format::json_schema, R"({"type": "string", "pattern": "^[a-z]{12}$"})"}};
  const PreparedRequest prepared = engine.prepare(request);
  const Generation first = engine.submit(prepared);
  const std::string second = engine.submit(prepared, {}, 1).wait().text;
  EXPECT_EQ(first.wait().text, engine.generate(request).text);
  EXPECT_NE(second, first.wait().text);
  EXPECT_EQ(second.size(), 14U);
  EXPECT_TRUE(test::fails_with(ErrorKind::invalid_argument, "another engine",
                               [&] { Engine(model, {.context = 32}).submit(prepared); }));
}

TEST(RandomWeights, ASchemaIsRefusedBeforeAnyWork) {
  const Model model = Model::open("random:tiny");
  const Request request{.prompt = model.prompt("Hi"),
                        .response_format = {Format::json_schema, R"({"$ref": "tag.json"})"}};
  EXPECT_TRUE(test::fails_with(ErrorKind::invalid_argument, "'#/$ref'",
                               [&] { validate(request, model, {}); }));
  EXPECT_TRUE(test::fails_with(ErrorKind::invalid_argument, "'#/$ref'",
                               [&] { Engine(model, {.context = 64}).submit(request); }));
}

class PracticeModel : public testing::Test {
 protected:
  void SetUp() override {
    const std::string folder = "build-assets/practice-model/model";
    ASSERT_TRUE(std::filesystem::exists(folder)) << "scripts/assets makes it";
    engine_ = std::make_unique<Engine>(Model::open(folder), EngineOptions{.context = 1024});
  }

  Request ask(const std::string& question, bool think, bool with_tools = false) const {
    Conversation conversation{.messages = {{"user", question}}, .think = think};
    if (with_tools) {
      conversation.tools = {
          R"({"type": "function", "function": {"name": "get_weather",
              "description": "Get the weather in a city.", "parameters": {"type": "object",
              "properties": {"city": {"type": "string"}}, "required": ["city"]}}})",
          R"({"type": "function", "function": {"name": "add", "description": "Add two numbers.",
              "parameters": {"type": "object", "properties": {"a": {"type": "integer"},
              "b": {"type": "integer"}}, "required": ["a", "b"]}}})"};
    }
    return {.prompt = engine_->model().prompt(conversation),
            .sampling = {.temperature = 0, .presence_penalty = 0},
            .max_tokens = 200};
  }

  Reply run(const Request& request) const { return engine_->generate(request); }

 private:
  std::unique_ptr<Engine> engine_;
};

TEST_F(PracticeModel, AConstraintThatItMeetsAnywayChangesNoToken) {
  for (const bool think : {false, true}) {
    Request request = ask("Ada is a fox aged 3. Write that as JSON.", think);
    const Reply free = run(request);
    EXPECT_EQ(free.text, R"({"name": "Ada", "animal": "fox", "age": 3})");
    request.response_format = {Format::json_schema, R"({"properties": {"name": {"type": "string"},
        "animal": {"enum": ["cat", "fox"]}, "age": {"type": "integer"}}})"};
    EXPECT_EQ(run(request).tokens, free.tokens);

    request = ask("What is the weather in Oslo and Lima?", think, true);
    const Reply calls = run(request);
    EXPECT_EQ(calls.tool_calls.size(), 2U);
    request.strict_tools = {"get_weather", "add"};
    EXPECT_EQ(run(request).tokens, calls.tokens);
    request.tool_choice.kind = Choice::required;
    EXPECT_EQ(run(request).tokens, calls.tokens);
  }
}

TEST_F(PracticeModel, ToolSettingsOverrideItsWishes) {
  const Request weather = ask("What is the weather in Oslo and Lima?", false, true);
  Request request = weather;
  request.parallel_tool_calls = false;
  const Reply one = run(request);
  ASSERT_EQ(one.tool_calls.size(), 1U);
  EXPECT_EQ(one.tool_calls[0].arguments, R"({"city": "Oslo"})");

  request = weather;
  request.tool_choice.kind = Choice::none;
  EXPECT_TRUE(run(request).tool_calls.empty());

  request.tool_choice = {Choice::named, "add"};
  const Reply named = run(request);
  ASSERT_EQ(named.tool_calls.size(), 1U);
  EXPECT_EQ(named.tool_calls[0].name, "add");
}

TEST_F(PracticeModel, ItAnswersOnceItsThinkingIsCutShort) {
  Request request = ask("What is the capital of Peru?", true);
  const Reply whole = run(request);
  request.thinking_budget = 3;
  const Reply cut = run(request);
  EXPECT_TRUE(whole.reasoning.starts_with(cut.reasoning));
  EXPECT_LT(cut.reasoning.size(), whole.reasoning.size());
  EXPECT_EQ(cut.finish_reason, FinishReason::stop);
  EXPECT_FALSE(cut.text.empty());
}

}  // namespace
}  // namespace weir
