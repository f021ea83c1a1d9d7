#include "chat/tool_parser.h"

#include <random>

#include "chat/tool_events.h"
#include "jinja/json.h"
#include "support/testing.h"

namespace weir::chat {
namespace {

using Kind = ToolParser::Event::Kind;

const std::vector<std::string> tools = {
    R"({"type": "function", "function": {"name": "f",
  "parameters": {"required": ["s"], "properties": {
    "s": {"type": "string"}, "i": {"type": "integer"}, "b": {"type": "boolean"},
    "o": {"type": "object"}, "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "either": {"type": ["string", "integer"]}, "choice": {"$ref": "#/$defs/Choice"},
    "ring": {"$ref": "#/$defs/Ring"}},
  "$defs": {"Choice": {"enum": ["1", "2"]}, "Ring": {"allOf": [{"$ref": "#/$defs/Ring"}]}}}}})",
    R"({"function": {"name": "ns.g"}})",
    R"({"name": "h", "parameters": {"oneOf": [{"properties": {"s": {"type": "string"}}}, {"allOf": [{"properties": {"i": {"type": "integer"}}}]}]}})"};

template <class NextSize>
ToolParser::Events parse(std::string_view output, bool cut_off, NextSize next_size) {
  return test::tool_events(tools, output, cut_off, [&](std::string_view) { return next_size(); });
}

/// Text as it is, and each call as [NAME ARGUMENTS], with a ? for the ] if it was abandoned.
std::string shown(std::string_view output) {
  const auto events = parse(output, false, [] { return SIZE_MAX; });
  EXPECT_EQ(parse(output, false, [] { return 1; }), events) << output;
  std::string out;
  for (const auto& [kind, text] : events) {
    out += kind == Kind::begin     ? '[' + text + ' '
           : kind == Kind::end     ? "]"
           : kind == Kind::abandon ? "?"
           : kind == Kind::source  ? ""
                                   : text;
  }
  return out;
}

const std::string head = "<tool_call>\n<function=f>\n";

std::string parameter(const std::string& key, const std::string& value) {
  return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
}

std::string call_with(const std::string& parameters) {
  return head + parameters + "</function>\n</tool_call>";
}

TEST(ToolParser, TypesComeFromTheSchema) {
  const char* const cases[][3] = {
      {"s", "7", R"("7")"},
      {"s", R"("a")", R"("\"a\"")"},
      {"s", "null", R"("null")"},
      {"i", " 7 ", "7"},
      {"i", "123456789012345678901234567890", "123456789012345678901234567890"},
      {"i", "007", R"("007")"},
      {"b", "True", "true"},
      {"o", R"({"z": [1.50]})", R"({"z": [1.50]})"},
      {"o", "{broken", R"("{broken")"},
      {"o", "{'a': [True, None,], 'b': 'it\\'s \"\\d\"\n'}",
       R"({"a": [true, null], "b": "it's \"\\d\"\n"})"},
      {"choice", R"("1")", R"("1")"},
      {"choice", R"("3")", R"("\"3\"")"},
      {"maybe", "None", "null"},
      {"maybe", "12", R"("12")"},
      {"maybe", "null and void", R"("null and void")"},
      {"either", "12", "12"},
      {"either", "1.5", R"("1.5")"},
      {"choice", "1", R"("1")"},
      {"ring", "[1]", "[1]"},
      {"undeclared", "false", "false"},
      {"undeclared", "word", R"("word")"},
  };
  for (const auto& [key, value, json] : cases) {
    EXPECT_EQ(shown(call_with(parameter(key, value))),
              std::string("[f {\"") + key + "\": " + json + "}]");
  }
  EXPECT_EQ(shown(call_with(parameter("i", "1") + parameter("s", "2"))),
            R"([f {"i": 1, "s": "2"}])");
  EXPECT_EQ(shown("<tool_call><function=ns.g></function></tool_call>"), "[ns.g {}]");
  EXPECT_EQ(shown("<tool_call><function=h>" + parameter("s", "1") + parameter("i", "1")),
            R"([h {"s": "1", "i": 1}])");
}

TEST(ToolParser, AStringKeepsEveryByte) {
  for (const std::string value :
       {"", "\n", "\n\n  a\t\r\n", "\\\"\x01", "a</parameter>b", "a\n</parameter>\nb",
        "</function>", "a\n</tool_call>", "<tool_call>\n<function=f>\n<parameter=s>\n",
        "<parameter=i>", "<", "<parameter>a</parameter>\n</parameters>"}) {
    const auto events = parse(call_with(parameter("s", value)), false, [] { return 1; });
    ASSERT_EQ(events.size(), 4U) << value;
    EXPECT_EQ(jinja::parse_json(events[1].text).value_or(false)["s"].bytes(), value);
  }
}

TEST(ToolParser, ArgumentsStream) {
  EXPECT_EQ(ToolParser(tools).feed(head + "<parameter=s>\nso far").back().text, R"({"s": "so far)");
  EXPECT_EQ(ToolParser(tools).feed(head + "<parameter=maybe>\nso far").back().text,
            R"({"maybe": "so far)");
  EXPECT_EQ(
      ToolParser(tools).feed(R"(<tool_call>{"name": "f", "arguments": {"s": "so)").back().text,
      R"({"s": "so)");
}

TEST(ToolParser, MissingClosingTagsAreImplied) {
  const std::string one = R"([f {"s": "a"}])";
  const std::string s = head + parameter("s", "a");
  for (const char* ending : {"</function>", "</tool_call>", ""}) EXPECT_EQ(shown(s + ending), one);
  for (const char* ending : {"</function>\n</tool_call>", "</function>", "</tool_call>"}) {
    EXPECT_EQ(shown(head + "<parameter=s>\na\n" + ending), one);
  }
  EXPECT_EQ(shown(call_with("<parameter=s>\na\n" + parameter("i", "1"))),
            R"([f {"s": "a", "i": 1}])");
  EXPECT_EQ(shown(s + "</function>\n" + s), one + '\n' + one);
  EXPECT_EQ(shown(s + "</function>\n<function=ns.g>\n</function>\n</tool_call>"),
            one + "[ns.g {}]");

  // Here more than tags is missing.
  EXPECT_EQ(shown(head + "<parameter=s>\na"), R"([f {"s": "a?)");
  EXPECT_EQ(shown(head + parameter("i", "1")), "[f {\"i\": 1?\n");
}

TEST(ToolParser, ReadsTheJsonForm) {
  const char* const cases[][2] = {
      {R"({"name": "f", "arguments": {"s":"}\"</tool_call>\\"}})",
       R"([f {"s":"}\"</tool_call>\\"}])"},
      {R"({"arguments": {"i":1}, "name": "f"})", R"([f {"i": 1}])"},
      {R"({"name": "f", "arguments": "{\"i\": 1}"})", R"([f {"i": 1}])"},
      {R"({"name": "ns.g"})", "[ns.g {}]"},
      {R"({"name": "f", "arguments": {"i": 1})", R"([f {"i": 1}])"},
      {"{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\"}}", R"([f {"s": "a\nb"}])"},
  };
  for (const auto& [json, expected] : cases) {
    EXPECT_EQ(shown(std::string("<tool_call>\n") + json + "\n</tool_call>"), expected);
    EXPECT_EQ(shown(std::string("<tool_call>\n") + json), expected);
  }
  EXPECT_EQ(shown(R"(<tool_call>{"name": "f", "arguments": {"i": x})"), R"([f {"i": x}?)");
}

TEST(ToolParser, ReadsTheFormsThatModelsGetWrong) {
  const std::string s = parameter("s", "a"), one = R"([f {"s": "a"}])";
  const std::string bare = R"({"name": "f", "parameters": {"s": "a"}})";
  const std::string cases[][2] = {
      {"So:\n<function=f>\n" + s + "</function>\n</tool_call>", "So:\n" + one},
      {head + s + "</function>\n</function>\n</invoke>\n</tool_call>", one},
      {head + s + "</invoke>\n</tool_call>", one},
      {"<tool_call><function=\"f\">" + s, one},
      {R"(<function=f>{"s": "a"}</function>)", one},
      {"<tool_call>{'name': 'f', 'arguments': {'s': 'a',}}</tool_call>", one},
      {bare + "; " + bare, one + one},
      {R"({"type": "function", )" + bare.substr(1), one},
      {"<tool_call><function=other>" + s, R"([other {"s": "a"}])"},
      {R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)", "[other {}]"},
  };
  for (const auto& [output, expected] : cases) EXPECT_EQ(shown(output), expected);
}

TEST(ToolParser, AMentionIsText) {
  for (const char* text :
       {"a < b <tool", "<tool_call>", "<tool_call></tool_call>", "<tool_call><function=f> calls f",
        "<tool_call>\n<function=f>\n", "<tool_call><function=...></function></tool_call>",
        R"(<tool_call>{"name": <name>, "arguments": <object>}</tool_call>)",
        R"(<tool_call>{"name": "a name", "arguments": {}}</tool_call>)",
        "Write <function=f></function>", "```\n<function=f></function>",
        "<function=other></function>", R"(As in {"name": "f", "arguments": {}})",
        R"({"name": "other", "arguments": {}})", R"({"name": "f"})"}) {
    EXPECT_EQ(shown(text), text);
  }
  EXPECT_EQ(shown("<tool_call>" + call_with("")), "<tool_call>[f {}]");
}

TEST(ToolParser, EverySplitGivesTheSameEventsAndACompleteCallIsJson) {
  const std::string parts[] = {head,
                               head,
                               call_with(parameter("s", "a")),
                               "<tool_call>",
                               "</tool_call>",
                               "<function=f>",
                               "</function>",
                               "<parameter=s>",
                               "<parameter=i>",
                               "<parameter=maybe>",
                               "<parameter=",
                               "<parameter=choice>",
                               "</x>",
                               "'",
                               ",",
                               ";",
                               "```",
                               R"({"name": "f", "parameters": {)",
                               "</parameter>",
                               "\n</parameter>\n",
                               R"(<tool_call>{"name": "f", "arguments": {)",
                               R"({"name": "f"})",
                               R"("s": "a")",
                               "{",
                               "}",
                               "\"",
                               "\\",
                               "\n",
                               "\n",
                               " ",
                               "<",
                               ">",
                               "1",
                               "null",
                               std::string(250, ' ')};
  std::mt19937 random(1);
  int complete = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string output;
    for (auto count = random() % 16; count > 0; --count)
      output += parts[random() % std::size(parts)];
    const bool cut_off = round % 2 == 0;
    const auto whole = parse(output, cut_off, [] { return SIZE_MAX; });
    ASSERT_EQ(parse(output, cut_off, [] { return 1; }), whole) << output;
    ASSERT_EQ(parse(output, cut_off, [&] { return random() % 20; }), whole) << output;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      if (whole[i].kind != Kind::end) continue;
      ++complete;
      ASSERT_TRUE(jinja::parse_json(whole[i - 1].text).value_or(false).is_dict()) << output;
    }
  }
  EXPECT_GT(complete, 1000);
}

}  // namespace
}  // namespace weir::chat
