#include "chat/constraints.h"

#include <random>

#include "chat/answer_grammar.h"
#include "chat/reply_reader.h"
#include "chat/tokens.h"
#include "grammar/token_index.h"
#include "jinja/json.h"
#include "support/testing.h"

namespace weir::chat {
namespace {

using Choice = ToolChoice::Kind;
using Opening = Prompt::Opening;

const text::Tokenizer& tokenizer() {
  static const text::Tokenizer shared = test::chat_tokenizer();
  return shared;
}

Token end_token() { return tokenizer().encode("<|im_end|>").at(0); }

std::unique_ptr<engine::Guide> guide(const Request& request, CallForm form = CallForm::xml,
                                     int max_tokens = 4096) {
  const Constraints constraints(tokenizer(), form, {end_token()});
  const auto compiled = constraints.compile(request);
  return compiled ? constraints.guide(request, compiled, max_tokens) : nullptr;
}

bool allows(engine::Guide& guide, Token token) {
  const auto mask = guide.allowed();
  return mask.empty() || grammar::allows({mask.begin(), mask.end()}, token);
}

/// Whether the model may write this. A '~' splits a tag, so that it is spelt in bytes.
bool may_write(const Request& request, std::string_view output, CallForm form = CallForm::xml) {
  const auto steer = guide(request, form);
  for (const Token token : tokenizer().encode(output)) {
    if (token == '~') continue;
    if (!allows(*steer, token)) return false;
    steer->accept(token);
  }
  return true;
}

Request with_tools(Choice choice, Opening opening = Opening::answer) {
  Request request{.prompt = {.opening = opening}, .tool_choice = {choice, "add"}};
  request.prompt.tools = {
      R"({"function": {"name": "add", "parameters": {"type": "object", "required": ["a"],
          "properties": {"a": {"type": "integer", "maximum": 9}, "b": {"type": "boolean"}}}}})",
      R"({"function": {"name": "note", "parameters": {"type": "object", "required": ["text"],
          "properties": {"text": {"type": ["string", "integer"], "minimum": 5},
                         "tags": {"type": "array", "items": {"type": "string"}}}}}})",
      R"({"function": {"name": "ping"}})"};
  return request;
}

std::string named_call(
    std::string_view name,
    const std::vector<std::pair<std::string_view, std::string_view>>& arguments = {}) {
  std::string text = concat("<tool_call>\n<function=", name, ">\n");
  for (const auto& [key, value] : arguments) {
    text += concat("<parameter=", key, ">\n", value, "\n</parameter>\n");
  }
  return text + "</function>\n</tool_call>";
}

const std::string end = "<|im_end|>";
const std::string add = named_call("add", {{"a", "2"}});

TEST(Constraints, APlainRequestThatCannotReasonNeedsNoGuide) {
  EXPECT_EQ(guide(with_tools(Choice::automatic)), nullptr);
}

TEST(Constraints, AFormatBeginsWhereTheAnswerDoes) {
  Request request{.response_format = {ResponseFormat::Kind::json_object}};
  EXPECT_TRUE(may_write(request, "{}" + end));
  EXPECT_FALSE(may_write(request, "{" + end));
  EXPECT_FALSE(may_write(request, "{} "));
  EXPECT_FALSE(may_write(request, "<think>"));
  EXPECT_FALSE(may_write(request, "{\"<|im_start|>"));

  request.prompt.opening = Opening::reasoning;
  EXPECT_TRUE(may_write(request, "Well, {\n</think>\n\n{}" + end));
  EXPECT_FALSE(may_write(request, "Well" + end));
  EXPECT_FALSE(may_write(request, "Well</think>\n\nSure"));

  request.prompt.opening = Opening::maybe_reasoning;
  EXPECT_TRUE(may_write(request, "<think>Well</think>{}" + end));
  EXPECT_TRUE(may_write(request, "{}" + end));
  EXPECT_FALSE(may_write(request, "{<think>"));
}

TEST(Constraints, AFormatLeavesRoomForCallsButHidesNone) {
  Request request = with_tools(Choice::automatic);
  request.response_format.kind = ResponseFormat::Kind::json_object;
  EXPECT_TRUE(may_write(request, add + end));
  EXPECT_TRUE(may_write(request, "{}" + end));
  EXPECT_FALSE(may_write(request, "{\"<tool~_call>"));
}

TEST(Constraints, RequiredAndNamedChoicesAdmitOnlyCalls) {
  Request request = with_tools(Choice::required);
  EXPECT_TRUE(may_write(
      request, named_call("add", {{"b", "True"}, {"a", "2"}}) + "\n" + named_call("ping") + end));
  for (const std::string& bad : {end, concat("Sure"), named_call("other"), named_call("add"),
                                 add + "\nDone", named_call("add", {{"a", "1"}, {"a", "2"}})}) {
    EXPECT_FALSE(may_write(request, bad)) << bad;
  }
  EXPECT_TRUE(may_write(
      request, "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a\": 2}}\n</tool_call>" + end,
      CallForm::json));
  EXPECT_FALSE(may_write(request, add, CallForm::json));

  request.tool_choice.kind = Choice::named;
  EXPECT_TRUE(may_write(request, add + end));
  EXPECT_FALSE(may_write(request, named_call("ping")));
  EXPECT_FALSE(may_write(request, add + "\n"));
}

TEST(Constraints, NoneBansCallsHoweverTheyAreSpelt) {
  const Request request = with_tools(Choice::none, Opening::reasoning);
  EXPECT_TRUE(may_write(request, "No.</think>A <tool> b" + end));
  for (const std::string_view bad : {"<tool_call>", "</think><tool_call>", "</think><<tool~_call>",
                                     "</think><tool<|im_start|>_call>"}) {
    EXPECT_FALSE(may_write(request, bad)) << bad;
  }
}

TEST(Constraints, OneCallEndsTheReplyUnlessCallsMayBeParallel) {
  Request request = with_tools(Choice::automatic);
  request.parallel_tool_calls = false;
  EXPECT_TRUE(may_write(request, "Hello" + end));
  EXPECT_TRUE(may_write(request, "I will.\n\n" + named_call("add", {{"c", "any"}}) + end));
  EXPECT_FALSE(may_write(request, add + "\n"));
}

TEST(Constraints, AStrictToolCannotBeCalledAmiss) {
  Request request = with_tools(Choice::automatic, Opening::maybe_reasoning);
  request.strict_tools = {"note"};
  const auto note = [](std::string_view text) { return named_call("note", {{"text", text}}); };
  EXPECT_TRUE(may_write(
      request, "So.\n\n" + note("a <b>\n\"c\" </parameter> d") + "\n" + named_call("add") + end));
  EXPECT_TRUE(may_write(request, note("5") + end));
  for (const std::string& bad :
       {named_call("note"), note("4"), note(" 4\n"), note("a\n<parameter=tags>\n7"),
        "<think>" + note("a"), concat("<tool~_call>"),
        named_call("note", {{"tags", R"(["</parameter></function>"])"}})}) {
    EXPECT_FALSE(may_write(request, bad)) << bad;
  }
}

TEST(Constraints, ALargeSetOfStrictToolsIsWithinTheLimits) {
  Request request{.tool_choice = {Choice::required}};
  for (int i = 0; i < 128; ++i) {
    std::string tool = concat(R"({"name": "tool_)", i, R"(", "parameters": {"properties": {)");
    for (int j = 0; j < 40; ++j)
      tool += concat("\"argument_", j, R"(": {"type": ["string", "null"]},)");
    request.prompt.tools.push_back(tool + R"("last": {"type": "integer"}}}})");
    request.strict_tools.push_back(concat("tool_", i));
  }
  EXPECT_TRUE(
      may_write(request, named_call("tool_127", {{"argument_39", "x"}, {"last", "1"}}) + end));
}

TEST(Constraints, WhatCannotBeEnforcedIsRefusedByName) {
  const auto refused = [](const Request& request, std::string_view words) {
    return test::fails_with(ErrorKind::invalid_argument, words, [&] { guide(request); });
  };
  Request request = with_tools(Choice::required);
  request.prompt.tools.emplace_back(R"({"function": {"name": "set", "parameters": {"properties": {
      "x": {"pattern": "(a)\\1"}}}}})");
  request.prompt.tools.emplace_back(
      R"({"function": {"name": "odd", "parameters": {"type": "null"}}})");
  EXPECT_TRUE(may_write(request, named_call("set", {{"x", "b"}}) + "\n" + named_call("odd") + end));
  EXPECT_EQ(Constraints(tokenizer(), CallForm::xml, {end_token()}).compile(request)->unenforced,
            (std::vector<std::string>{"tools#set/properties/x/pattern", "tools#odd"}));
  request.strict_tools = {"set"};
  EXPECT_TRUE(refused(
      request, "strict tool 'set': the schema cannot be enforced at '#/properties/x/pattern'"));
  request.strict_tools = {"gone"};
  EXPECT_TRUE(refused(request, "strict_tools names 'gone'"));
  EXPECT_TRUE(refused({.tool_choice = {Choice::named, "gone"}}, "tool_choice names 'gone'"));
  EXPECT_TRUE(refused({.tool_choice = {Choice::required}}, "there are no tools"));
  EXPECT_TRUE(refused({.response_format = {ResponseFormat::Kind::json_schema, "{"}},
                      "response_format: the schema is not valid JSON"));
}

TEST(Constraints, ATaughtCallIsGuidedFromItsTag) {
  const Request request = with_tools(Choice::automatic);
  const auto call = [](std::string_view name, std::string_view value) {
    return concat("<tool~_call>\n{\"name\": \"", name, "\", \"arguments\": {\"a\": ", value,
                  "}}\n</tool~_call>");
  };
  EXPECT_TRUE(may_write(request, "A <tool> or none." + end, CallForm::taught));
  EXPECT_TRUE(may_write(request, "So: " + call("add", "2") + end, CallForm::taught));
  for (const std::string& bad :
       {call("add", "10"), call("sub", "2"), call("add", "2") + "\n", "<tool~_call>\n" + end}) {
    EXPECT_FALSE(may_write(request, bad, CallForm::taught)) << bad;
  }
}

TEST(Constraints, ABareCallIsHeldToItsSchemaToo) {
  Request request = with_tools(Choice::automatic);
  request.prompt.calls = Prompt::Calls::bare;
  request.strict_tools = {"add"};
  EXPECT_TRUE(
      may_write(request, R"({"name": "add", "parameters": {"a": 2}})" + end, CallForm::bare));
  EXPECT_TRUE(may_write(request, "Hello" + end, CallForm::bare));
  EXPECT_FALSE(may_write(request, R"({"name": "add", "parameters": {"a": 10}})", CallForm::bare));
}

TEST(Constraints, ACallWithNoTagEscapesNoSetting) {
  const std::string untagged = add.substr(add.find("<function"));
  Request request = with_tools(Choice::automatic);
  request.parallel_tool_calls = false;
  EXPECT_FALSE(may_write(request, untagged + "\n" + untagged));
  request.tool_choice.only_offered = true;
  EXPECT_FALSE(may_write(request, named_call("other")));
}

TEST(Constraints, AnEmptyStringNeedsNoLineOfItsOwn) {
  const std::string call =
      "<tool_call>\n<function=note>\n<parameter=text>\n</parameter>\n</function>\n</tool_call>";
  EXPECT_TRUE(may_write(with_tools(Choice::required), call + end));
}

/// What comes out of a model that would write `wish`, until it gets to the answer.
std::string think(std::string_view wish, int budget, int max_tokens = 4096) {
  Request request = with_tools(Choice::automatic, Opening::reasoning);
  request.thinking_budget = budget;
  const auto steer = guide(request, CallForm::xml, max_tokens);
  std::string text;
  for (Token token : tokenizer().encode(wish)) {
    if (text.ends_with("</think>\n\n")) break;
    if (!allows(*steer, token)) {
      for (token = 0; !allows(*steer, token);) ++token;
    }
    steer->accept(token);
    text += tokenizer().bytes(token);
  }
  return text;
}

TEST(Constraints, TheThinkingBudgetClosesTheReasoning) {
  const std::string more(900, '.');
  const std::string close = "\n</think>\n\n";
  EXPECT_EQ(think("abcdef" + more, 3), "abc" + close);
  EXPECT_EQ(think(more, 0), close);
  EXPECT_EQ(think("a</think>b" + more, 3), "a</think>b" + more);
  EXPECT_EQ(think("a😀b" + more, 2), "a😀" + close);
  EXPECT_EQ(think("a" + add + more, 5), "a" + add + close);
  EXPECT_EQ(think(more, 1000, 40), more.substr(0, 16) + close);
  EXPECT_EQ(think(more, 1000, 1016), more.substr(0, 504) + close);
}

TEST(Constraints, ReasoningIsClosedIfItLoopsOrWouldEndTheTurn) {
  const Request request = with_tools(Choice::automatic, Opening::reasoning);
  const auto after = [&](std::string_view reasoning) {
    auto steer = guide(request);
    for (const Token token : tokenizer().encode(reasoning)) steer->accept(token);
    return steer;
  };
  const auto loops = [&](std::size_t period, std::size_t length) {
    std::mt19937 random(1);
    std::string text;
    for (std::size_t i = 0; i < length; ++i)
      text += i < period ? static_cast<char>('a' + random() % 26) : text[i - period];
    return !allows(*after(text), 'a');
  };
  EXPECT_FALSE(loops(1, 512));
  EXPECT_TRUE(loops(1, 513));
  EXPECT_FALSE(loops(1000, 3999));
  EXPECT_TRUE(loops(1000, 4000));

  EXPECT_FALSE(after("So:\n" + add)->overrules_end(end_token()));
  EXPECT_FALSE(after("So.</think>Yes")->overrules_end(end_token()));
  const auto steer = after("So.");
  ASSERT_TRUE(steer->overrules_end(end_token()));
  for (const Token token : tokenizer().encode("\n</think>\n\nY")) {
    EXPECT_TRUE(allows(*steer, token));
    EXPECT_FALSE(allows(*steer, end_token()));
    steer->accept(token);
  }
  EXPECT_TRUE(allows(*steer, end_token()));
  EXPECT_EQ(steer->reasoning_closed(), ReasoningClosed::ended);
}

TEST(Constraints, TheReaderGetsWholeCallsFromAnyDraws) {
  Request request = with_tools(Choice::required, Opening::reasoning);
  request.strict_tools = {"add", "note", "ping"};
  request.thinking_budget = 5;
  // Pieces of markup, which a uniform draw would never spell.
  const std::string_view wishes[] = {"\n</parameter>\n",
                                     "</parameter>",
                                     "</function>",
                                     "</x>",
                                     "</tool~_call>",
                                     "<parameter=tags>",
                                     "\n",
                                     "\"]",
                                     "3",
                                     "7",
                                     "null"};
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto steer = guide(request, seed % 4 == 0 ? CallForm::json : CallForm::xml);
    ReplyReader reader(tokenizer(), request);
    Delta all;
    std::string_view wish;
    while (true) {
      if (wish.empty() && random() % 2 == 0) wish = wishes[random() % std::size(wishes)];
      if (wish.starts_with('~')) wish.remove_prefix(1);
      Token token = wish.empty() ? random() % tokenizer().size() : wish[0];
      wish = wish.empty() || !allows(*steer, token) ? std::string_view() : wish.substr(1);
      while (!allows(*steer, token)) token = random() % tokenizer().size();
      if (token == end_token()) break;
      steer->accept(token);
      reader.read(token, all);
    }
    ASSERT_EQ(reader.finish(FinishReason::stop, all), FinishReason::tool_calls);
    EXPECT_EQ(all.text, "");
    for (const ToolCall& made : reader.tool_calls()) {
      const auto arguments = jinja::parse_json(made.arguments).value_or(false);
      const auto& text = arguments["text"];
      const bool valid = made.name == "add"    ? arguments["a"].real() <= 9
                         : made.name == "note" ? (text.is_string() || text.real() >= 5) &&
                                                     !arguments["tags"].is_string()
                                               : made.arguments == "{}";
      EXPECT_TRUE(valid) << made.name << made.arguments;
    }
  }
}

}  // namespace
}  // namespace weir::chat
