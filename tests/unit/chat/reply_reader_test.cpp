#include "chat/reply_reader.h"

#include <random>

#include "base/utf8.h"
#include "chat/tokens.h"
#include "support/testing.h"

namespace weir::chat {
namespace {

using Opening = Prompt::Opening;

Request opening(Opening how, std::vector<std::string> stop = {}) {
  return {.prompt = {.opening = how}, .stop = std::move(stop)};
}

Request with_tool(Opening how, std::vector<std::string> stop = {}) {
  Request request = opening(how, std::move(stop));
  request.prompt.tools = {
      R"({"function": {"name": "f", "parameters": {"properties": {"s": {"type": "string"}}}}})"};
  return request;
}

std::string call(const std::string& value) {
  return "<tool_call>\n<function=f>\n<parameter=s>\n" + value +
         "\n</parameter>\n</function>\n</tool_call>";
}

/// "REASONING|ANSWER", then the calls as they were streamed, each with "!" once it is complete,
/// then how the reply ended if that was not as `reason` says.
std::string read(const Request& request, std::string_view output,
                 FinishReason reason = FinishReason::stop) {
  const text::Tokenizer tokenizer = test::chat_tokenizer();
  ReplyReader reader(tokenizer, request);
  std::string reasoning, answer, calls, last_call, complete_calls;
  int count = 0;
  const auto take = [&](const Delta& delta) {
    for (const std::string& part : {delta.reasoning, delta.text}) {
      EXPECT_EQ(valid_prefix(part), part.size());
    }
    reasoning += delta.reasoning;
    answer += delta.text;
    for (const ToolCallDelta& piece : delta.tool_calls) {
      if (!piece.name.empty()) {
        ++count;
        calls += '|';
        last_call.clear();
      }
      EXPECT_EQ(piece.index, count - 1);
      calls += piece.name + piece.arguments + (piece.complete ? "!" : "");
      last_call += piece.name + piece.arguments;
      if (piece.complete) complete_calls += last_call;
    }
  };
  for (const Token token : tokenizer.encode(output)) {
    Delta delta;
    const bool stopped = reader.read(token, delta);
    take(delta);
    if (stopped) break;
  }
  Delta last;
  const FinishReason ending = reader.finish(reason, last);
  take(last);

  std::string reported;
  for (const ToolCall& one : reader.tool_calls()) reported += one.name + one.arguments;
  EXPECT_EQ(reported, complete_calls);
  if (const auto& stop = reader.stop_string()) calls += "|stop:" + *stop;
  return reasoning + '|' + answer + calls + (ending == FinishReason::tool_calls ? "|calls" : "");
}

TEST(ReplyReader, SplitsReasoningFromTheAnswer) {
  EXPECT_EQ(read(opening(Opening::reasoning), "\na\n\nb\n</think>\n\nc \n"), "a\n\nb|c \n");
  EXPECT_EQ(read(opening(Opening::reasoning), "<think>a <think> b"), "a <think> b|");
  EXPECT_EQ(read(opening(Opening::reasoning), "a</think>b</think>"), "a|b</think>");
  EXPECT_EQ(read(opening(Opening::maybe_reasoning), "\n<think>\na\n</think>\n\nb"), "a|b");
  EXPECT_EQ(read(opening(Opening::maybe_reasoning), "<think>\n\n</think>\n\n"), "|");
  EXPECT_EQ(read(opening(Opening::maybe_reasoning), " a<think>b"), "| a<think>b");
  EXPECT_EQ(read(opening(Opening::maybe_reasoning), " \n"), "| \n");
  EXPECT_EQ(read(opening(Opening::text), " <think>a<|im_start|></think>\n"),
            "| <think>a</think>\n");
}

TEST(ReplyReader, HidesSpecialTokensUnlessTheyAreAskedForOrPointIntoAnImage) {
  Request request = opening(Opening::answer);
  EXPECT_EQ(read(request, "a<|im_start|><|box_start|>"), "|a<|box_start|>");
  request.skip_special_tokens = false;
  EXPECT_EQ(read(request, "a<|im_start|>b"), "|a<|im_start|>b");
}

TEST(ReplyReader, GivesWholeCharacters) {
  EXPECT_EQ(read(opening(Opening::reasoning), "👋\xE4\xBD</think>你\xFF好\xF0\x9F"), "👋�|你�好�");
}

TEST(ReplyReader, HoldsBackOnlyWhatMayBeAStopString) {
  ReplyReader reader(test::chat_tokenizer(), opening(Opening::answer, {"aab"}));
  std::string seen;
  for (const char letter : std::string_view(" aaacaa")) {
    Delta delta;
    EXPECT_FALSE(reader.read(letter, delta));
    seen += delta.text + ',';
  }
  EXPECT_EQ(seen, " ,,,a,aac,,,");
  Delta delta;
  EXPECT_TRUE(reader.read('b', delta));
  EXPECT_EQ(delta.text, "");
}

TEST(ReplyReader, StopStringsEndTheAnswerOnly) {
  EXPECT_EQ(read(opening(Opening::reasoning, {"", "é", "\n"}), "é\n</think>\n\nèé"), "é|è|stop:é");
  EXPECT_EQ(read(with_tool(Opening::answer, {"ab"}), "a" + call("ab") + "bab"),
            R"(|ab|f{"s": "ab"}!|stop:ab)");
  Request request = opening(Opening::answer, {"."});
  request.min_tokens = 4;
  EXPECT_EQ(read(request, "a..."), "|a..|stop:.");
}

TEST(ReplyReader, StopsWhereASearchOfTheWholeTextWould) {
  std::mt19937 random(1);
  const auto letters = [&](std::size_t count) {
    std::string text(count, 'a');
    for (char& letter : text) letter = "ab"[random() % 2];
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::vector stops = {letters(5 + random() % 3), letters(2 + random() % 4)};
    const std::string output = letters(20);
    std::string expected = '|' + output;
    for (std::size_t end = output.size(); end > 0; --end) {
      for (const std::string& stop : {stops[1], stops[0]}) {
        if (!output.substr(0, end).ends_with(stop)) continue;
        expected = '|' + output.substr(0, end - stop.size()) + "|stop:" + stop;
      }
    }
    ASSERT_EQ(read(opening(Opening::answer, stops), output), expected);
  }
}

TEST(ReplyReader, TakesCallsOutOfTheAnswer) {
  EXPECT_EQ(read(with_tool(Opening::reasoning),
                 "r\n</think>\n\nSo:\n\n" + call("1") + '\n' + call("2") + '\n'),
            R"(r|So:|f{"s": "1"}!|f{"s": "2"}!|calls)");
  EXPECT_EQ(read(with_tool(Opening::maybe_reasoning), '\n' + call("<think></think><|im_start|>")),
            R"(||f{"s": "<think></think><|im_start|>"}!|calls)");
  EXPECT_EQ(read(with_tool(Opening::answer), "a\n\n" + call("1") + "\nb\n"),
            "|a\nb\n|f{\"s\": \"1\"}!|calls");
  EXPECT_EQ(read(with_tool(Opening::answer), "Use <tool_call> tags. "), "|Use <tool_call> tags. ");
  EXPECT_EQ(read(opening(Opening::answer), call("1")), '|' + call("1"));
}

TEST(ReplyReader, TheAnswerKeepsItsIndentation) {
  EXPECT_EQ(read(opening(Opening::reasoning), "a\n</think> \n\n    b\n    c"), "a|    b\n    c");
  EXPECT_EQ(read(opening(Opening::reasoning), "a</think> b"), "a|b");
}

TEST(ReplyReader, ABlockThatOpensWithThinkingOffIsStillReasoning) {
  EXPECT_EQ(read(opening(Opening::answer), "<think>\n\n</think>\n\nb"), "|b");
  EXPECT_EQ(read(opening(Opening::answer), "a <think>"), "|a <think>");
}

TEST(ReplyReader, AHiddenTokenCanBeAStopString) {
  EXPECT_EQ(read(opening(Opening::answer, {"<|im_start|>"}), "a<|im_start|>b"),
            "|a|stop:<|im_start|>");
}

TEST(ReplyReader, ACallWithNoTagCountsOnlyWhereNoGrammarIsOwed) {
  const std::string bare = R"({"name": "f", "parameters": {}})";
  Request request = with_tool(Opening::answer);
  EXPECT_EQ(read(request, bare), "||f{}!|calls");
  request.response_format.kind = ResponseFormat::Kind::json_object;
  EXPECT_EQ(read(request, bare), '|' + bare);
  request.prompt.calls = Prompt::Calls::bare;
  EXPECT_EQ(read(request, bare), "||f{}!|calls");
  request.tool_choice.kind = ToolChoice::Kind::none;
  EXPECT_EQ(read(request, bare), '|' + bare);
}

TEST(ReplyReader, ACallInTheReasoningCountsOnlyIfNothingFollows) {
  const Request request = with_tool(Opening::reasoning);
  const std::string thought = "r\n\n" + call("1");
  EXPECT_EQ(read(request, thought), R"(r||f{"s": "1"}!|calls)");
  EXPECT_EQ(read(request, thought + '\n' + call("2") + "\n</think>\n\n"),
            R"(r||f{"s": "1"}!|f{"s": "2"}!|calls)");
  EXPECT_EQ(read(request, thought + "\nis risky."), thought + "\nis risky.|");
  EXPECT_EQ(read(request, thought + "</think>May I?"), thought + "|May I?");
  EXPECT_EQ(read(request, thought + "</think>" + call("2")), thought + R"(||f{"s": "2"}!|calls)");
  EXPECT_EQ(read(request, thought, FinishReason::length), thought + '|');
  const std::string mention = "like <tool_call><function=f><parameter=s>...";
  EXPECT_EQ(read(request, mention + "</think>a"), mention + "|a");
  EXPECT_EQ(read(request, mention, FinishReason::length), mention + "|");
}

TEST(ReplyReader, ACallThatIsCutOffIsNeverComplete) {
  const Request request = with_tool(Opening::answer);
  const std::string whole = call("value");
  const std::size_t complete_at = whole.find("\n</tool_call>");
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const std::string result = read(request, whole.substr(0, size), FinishReason::length);
    EXPECT_EQ(result.ends_with('!'), size >= complete_at) << result;
  }
  EXPECT_EQ(read(request, whole.substr(0, whole.find("lue")), FinishReason::length),
            R"(||f{"s": "va)");
}

TEST(ReplyReader, AStrictCallOpensOnlyInTheAnswerAndAtTheStartOfALine) {
  const Request lenient = with_tool(Opening::reasoning);
  Request strict = lenient;
  strict.prompt.calls = Prompt::Calls::strict;
  const std::string sound = "Hm.</think>\n\nSo:\n" + call("a") + "\n" + call("b");
  EXPECT_EQ(read(strict, sound), read(lenient, sound));
  EXPECT_EQ(read(strict, call("a") + "</think>No."), call("a") + "|No.");
  EXPECT_EQ(read(strict, "</think>As in " + call("a")), "|As in " + call("a"));
}

}  // namespace
}  // namespace weir::chat
