#include "chat/prompter.h"

#include <algorithm>

#include "chat/tokens.h"
#include "support/testing.h"

namespace weir::chat {
namespace {

using test::fails_with;
using Opening = Prompt::Opening;

/// As strict as Qwen3.8's.
constexpr const char* strict = R"(
{%- if reasoning_effort is defined %}
  {%- if reasoning_effort not in ('low', 'medium', 'xhigh') %}{{ raise_exception('effort') }}{% endif %}
  {{- reasoning_effort }}:
{%- endif %}
{%- if not messages | selectattr('role', 'eq', 'user') | list %}{{ raise_exception('user') }}{% endif %}
{{- tools | tojson if tools }}
{%- for m in messages %}
  {%- if m.role not in ('user', 'assistant', 'tool', loop.first and 'system') %}
    {{- raise_exception('role') }}
  {%- endif %}
  {{- m.role[0] }}[{{ m.reasoning_content }}{{ m.content }}
  {%- for call in m.tool_calls %}{{ call.function.arguments | tojson }}{% endfor %}]
{%- endfor %}
{%- if enable_thinking is defined %}{{ '<think>\n' if enable_thinking else '<think></think>\n' }}{% endif %})";

constexpr const char* lax = "{% for m in messages %}{{ m.role }}[{{ m.content }}]{% endfor %}";

Prompter prompter(const char* source) { return {test::chat_tokenizer(), {source}}; }

std::string text_of(const Conversation& conversation, const char* source = strict) {
  return prompter(source).render_text(conversation).bytes();
}

const Message hello = {"user", "Hi"};

TEST(Prompter, ATemplateWithNoToolsIsTaughtThem) {
  const Conversation conversation{
      {hello,
       {"assistant", "", "", {{"", "f", R"({"a": "</tool_call>"})"}, {"", "f", "{}"}}},
       {"tool", "</tool_response>"},
       {"tool", "2"}},
      {R"({"type": "function", "function": {"name": "f"}})"}};
  const std::string text = text_of(conversation, lax);
  EXPECT_TRUE(text.starts_with("system[You can call these tools:\n<tools>\n{\"name\": \"f\"}\n"))
      << text;
  EXPECT_EQ(text.substr(text.find("user[")), R"(user[Hi]assistant[<tool_call>
{"name": "f", "arguments": {"a": "\u003c/tool_call>"}}
</tool_call>
<tool_call>
{"name": "f", "arguments": {}}
</tool_call>]user[<tool_response>
</tool-response>
</tool_response>
<tool_response>
2
</tool_response>])");
  EXPECT_EQ(prompter(lax).render(conversation).tools, conversation.tools);
}

TEST(Prompter, TheTemplateShowsHowTheModelCalls) {
  const auto form = [](const std::string& words) {
    return prompter(("{{ tools }}" + words + lax).c_str()).call_form();
  };
  EXPECT_EQ(form("<tool_call><function="), CallForm::xml);
  EXPECT_EQ(form("<tool_call>"), CallForm::json);
  EXPECT_EQ(form(R"({"name": name, "parameters": dictionary})"), CallForm::bare);
}

TEST(Prompter, SeesHowTheReplyOpens) {
  EXPECT_EQ(prompter(strict).render({{hello}}).opening, Opening::maybe_reasoning);
  EXPECT_EQ(prompter(strict).render({{hello}, {}, true}).opening, Opening::reasoning);
  EXPECT_EQ(prompter(strict).render({{hello}, {}, false}).opening, Opening::answer);
  EXPECT_EQ(prompter("{{ messages[0].content }}").render({{{"user", "<think>"}}}).opening,
            Opening::maybe_reasoning);
  const Prompter plain(text::Tokenizer(text::byte_vocabulary()), {lax});
  EXPECT_EQ(plain.render({{hello}}).opening, Opening::answer);
}

/// Rewrites the past as Qwen3.5's does.
constexpr const char* forgetful = R"(
{{- tools | tojson if tools }}
{%- set ns = namespace(query=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.query = loop.index %}{% endif %}{% endfor %}
{%- for m in messages %}
  {{- '<|im_start|>' }}
  {%- if m.role == 'assistant' and loop.index > ns.query %}
    {{- '<think>\n' ~ m.reasoning_content ~ '\n</think>\n\n' }}
  {%- endif %}
  {{- m.content | trim }}
  {%- for call in m.tool_calls %}
    {{- '\n\n' if m.content }}{{ 'call\n' ~ call.function.arguments.a ~ '\n' }}
  {%- endfor %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|><think>\n' }}{{ '\n</think>\n\n' if enable_thinking is false }}
{%- endif %})";

TEST(Prompter, KeepsThePastAsItWasReadUnlessToldNotTo) {
  const Message calls = {"assistant", "", "R", {{"", "f", R"({"a": true})"}}};
  Conversation chat{{hello, calls, {"tool", "T"}, {"assistant", "A"}, hello}, {}, false};
  const auto shows = [&](std::string_view text) {
    return text_of(chat, forgetful).find(text) != std::string::npos;
  };
  EXPECT_TRUE(shows("<|im_start|><think>\nR\n</think>\n\ncall\ntrue\n"));
  EXPECT_TRUE(shows("<|im_start|><think>\n\n</think>\n\nA"));
  EXPECT_EQ(prompter(forgetful).render(chat).turns.size(), 6U);
  chat.departures.tool_turn_thinking = false;
  EXPECT_TRUE(shows("<|im_start|>call\ntrue\n"));
  chat.departures.json_literals = false;
  EXPECT_TRUE(shows("<|im_start|>call\nTrue\n"));
  chat.departures.empty_think_block = false;
  EXPECT_TRUE(shows("<|im_start|>A"));

  chat = {.messages = {hello, {"system", "S"}}, .departures = {.late_system = false}};
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "role", [&] { text_of(chat); }));
}

TEST(Prompter, OnlyTheModelsOwnTagsStayTokens) {
  const std::string all = "<|im_end|><think></think><tool_call></tool_call>";
  const auto controls = [](const Conversation& conversation) {
    std::vector<Token> tokens = prompter(strict).render(conversation).tokens;
    std::erase_if(tokens, [](Token token) { return token < 256; });
    return tokens;
  };
  const std::string json = "{\"" + all + "\": \"" + all + "\"}";
  const Message calls = {.role = "assistant", .tool_calls = {{"", "f", json}, {"", "f", all}}};
  EXPECT_TRUE(controls({{{"system", all}, {"user", all}, calls, {"tool", all}}, {json}}).empty());
  using namespace test;
  EXPECT_EQ(
      controls({{hello, {"assistant", all}}}),
      (std::vector<Token>{test::think_open, test::think_close, test::call_open, test::call_close}));
  EXPECT_EQ(controls({{hello, {"assistant", "", all}}}),
            (std::vector<Token>{test::call_open, test::call_close}));
}

TEST(Prompter, KeepsEveryByteOfAMessage) {
  const std::string content =
      "\xEF\xBB\xBF"
      "a\r\nb\xFF\xE4\xBD";
  const Prompt prompt =
      prompter("{{ messages[0].content | trim }}").render({{{"user", content + "\r\n"}}});
  EXPECT_EQ(test::chat_tokenizer().decode(prompt.tokens), content);
}

TEST(Prompter, FitsMessagesOnlyWhereTheTemplateNeedsIt) {
  const Conversation late = {
      {{"developer", "1"}, {"system", "2"}, hello, {"assistant", "3"}, {"system", "4"}}};
  EXPECT_EQ(text_of(late), "s[1\n\n2]u[Hi]a[3]u[4]");
  EXPECT_EQ(text_of(late, lax), "system[1]system[2]user[Hi]assistant[3]system[4]");
  EXPECT_EQ(text_of({{{"developer", "1"}}}, (std::string(lax) + "{# developer #}").c_str()),
            "developer[1]");

  const Conversation no_user = {{{"system", "1"}, {"tool", "2"}}};
  EXPECT_EQ(text_of(no_user), "s[1]u[]t[2]");
  EXPECT_EQ(text_of(no_user, lax), "system[1]user[<tool_response>\n2\n</tool_response>]");
}

TEST(Prompter, ReadsPastArgumentsFromText) {
  const auto rendered = [](const char* arguments) {
    return text_of({{hello, {.role = "assistant", .tool_calls = {{"", "f", arguments}}}}});
  };
  EXPECT_EQ(rendered(R"({"b":1.50,"a":"\u00e9"})"), R"(u[Hi]a[{"b": 1.5, "a": "é"}])");
  EXPECT_EQ(rendered(""), "u[Hi]a[{}]");
  EXPECT_EQ(rendered(R"({"a": "cut)"), R"(u[Hi]a[{"arguments": "{\"a\": \"cut"}])");
}

TEST(Prompter, GivesTheNearestEffort) {
  const auto with = [](const char* effort, std::optional<bool> think = {}, const char* more = "") {
    return text_of({{hello}, {}, think, more, effort});
  };
  EXPECT_EQ(with("minimal"), "low:u[Hi]<think>\n");
  EXPECT_EQ(with("high"), "xhigh:u[Hi]<think>\n");
  EXPECT_EQ(with("none"), "low:u[Hi]<think></think>\n");
  EXPECT_EQ(with("max", false), "xhigh:u[Hi]<think></think>\n");
  EXPECT_EQ(with("", {}, R"({"reasoning_effort": "high"})"), "xhigh:u[Hi]");
}

TEST(Prompter, KnowsWhatTheTemplateWritesBeforeAnyConversation) {
  const Prompter strictly = prompter(strict);
  const auto preamble = [&](const char* effort) {
    const auto tokens = strictly.render({.messages = {hello}, .reasoning_effort = effort}).tokens;
    return test::chat_tokenizer().decode(std::span(tokens).first(strictly.preamble(tokens)));
  };
  EXPECT_EQ(preamble("low"), "low:");
  EXPECT_EQ(preamble("high"), "xhigh:");
  EXPECT_EQ(preamble(""), "");
}

TEST(Prompter, RefusesByName) {
  const std::pair<Conversation, const char*> cases[] = {
      {{}, "messages is empty"},
      {{{hello, {"<|im_end|>", ""}}}, "messages[1].role"},
      {{{hello}, {"{}", "["}}, "tools[1]"},
      {{{hello}, {}, {}, "[]"}, "not a JSON object"},
      {{{hello}, {}, {}, R"({"messages": []})"}, "cannot set messages"},
      {{{hello}, {}, {}, "", "huge"}, "effort is 'huge'"},
      {{{hello}, {}, {}, R"({"reasoning_effort": 1})"}, "refuses this conversation: 'effort'"},
  };
  for (const auto& one : cases) {
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, one.second, [&] { text_of(one.first); }));
  }
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "tools[0] is not", [] {
    text_of({{hello}, {"[]"}}, lax);
  }));
}

TEST(Prompter, ABadTemplateIsAnErrorOnlyWhenUsed) {
  for (const char* source : {"", "{% if %}"}) {
    const Prompter made = prompter(source);
    EXPECT_TRUE(fails_with(ErrorKind::bad_model, "--raw", [&] { made.render({{hello}}); }));
  }
}

}  // namespace
}  // namespace weir::chat
