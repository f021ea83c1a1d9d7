// What a running server cannot easily be made to show: replies of any shape, and a public bind.

#include <gtest/gtest.h>

#include "json/parse.h"
#include "server/budget.h"
#include "server/guard.h"
#include "server/protocols/messages.h"
#include "server/protocols/responses.h"

namespace weir::server {
namespace {

TEST(Guard, APublicAddressTakesAnyHostButNotAnyOrigin) {
  const Guard guard({.host = "0.0.0.0"}, false);
  EXPECT_NO_THROW(guard.check_site({.headers = {{"host", "weir:8080"}}}));
  EXPECT_THROW(guard.check_site({.headers = {{"host", "weir"}, {"origin", "http://a.example"}}}),
               ApiError);
}

int status_of(const auto& action) try {
  action();
  return 200;
} catch (const ApiError& error) {
  return error.status();
}

TEST(Budget, KeepsRoomForSmallRequestsAndForReplies) {
  const auto budget = std::make_shared<Budget>();
  budget->set_limit(6400);
  Claim small(budget);
  {
    Claim large(budget);
    Claim another(budget);
    EXPECT_EQ(status_of([&] { large.take(5601); }), 413);
    large.take(5600);
    EXPECT_EQ(status_of([&] { another.take(101); }), 429);
    small.take(100);
    another.grow_reply(700);
    EXPECT_EQ(status_of([&] { another.grow_reply(1); }), 429);
    small.grow_reply(100);
    small.add_unsent(50);
    EXPECT_EQ(status_of([&] { small.grow_reply(1); }), 429);
    small.remove_unsent(50);
  }
  EXPECT_EQ(budget->used(), 200U);
}

class Writers : public testing::Test {
 protected:
  /// The events of a stream that has these deltas.
  static std::vector<Json> stream(Writer& writer, const std::vector<Delta>& deltas,
                                  const Reply& reply) {
    for (const Delta& delta : deltas) writer.delta(0, delta);
    writer.finish(0, reply);
    writer.end({&reply, 1});
    const std::string bytes = writer.take();
    std::vector<Json> events;
    for (std::size_t at = 0; (at = bytes.find("\ndata: ", at)) != bytes.npos;) {
      at += 7;
      events.push_back(json::parse(bytes.substr(at, bytes.find('\n', at) - at)));
    }
    return events;
  }

  /// A Messages stream in short: "(text a b) (tool_use {}) end_turn".
  std::string outline(const std::vector<Delta>& deltas, const Reply& reply) const {
    std::string text;
    for (const Json& event : stream(*make_message_writer(context_, 0, false), deltas, reply)) {
      const std::string& type = event.find("type")->text();
      if (type == "content_block_start")
        text += '(' + event.find("content_block")->items()[0].text();
      if (type == "content_block_delta") text += ' ' + event.find("delta")->items()[1].text();
      if (type == "content_block_stop") text += ") ";
      if (type == "message_delta") text += event.find("delta")->find("stop_reason")->text();
    }
    return text;
  }

  const Model model_ = Model::open("random:tiny");
  const ServerOptions options_{};
  const Context context_{model_, options_, "id", 100};
  const Reply called_{.finish_reason = FinishReason::tool_calls};
};

TEST_F(Writers, OneDeltaMayHoldSeveralBlocks) {
  const Delta all{.reasoning = "r",
                  .text = "t",
                  .tool_calls = {{0, "f", "{}", true}, {1, "f", "{", false}, {1, "", "}", true}}};
  EXPECT_EQ(outline({all}, called_),
            "(thinking r weir:) (text t) (tool_use {}) (tool_use { }) tool_use");
}

TEST_F(Writers, TextNeverSplitsACall) {
  const std::vector<Delta> deltas = {{.tool_calls = {{0, "f", "{"}}},
                                     {.text = "a"},
                                     {.text = "b", .tool_calls = {{0, "", "}", true}}}};
  EXPECT_EQ(outline(deltas, called_), "(tool_use { }) (text ab) tool_use");
}

TEST_F(Writers, AnEndTokenInsideACallIsNoNormalEnd) {
  EXPECT_EQ(outline({{.tool_calls = {{0, "f", "{"}}}}, {.cut_call = true}),
            "(tool_use {) max_tokens");
}

TEST_F(Writers, ACustomToolGetsItsTextUnwrapped) {
  const auto writer = make_response_writer(context_, {{"s__f", {"f", "s", true}}}, Json::object());
  const std::vector<Json> events = stream(*writer,
                                          {{.tool_calls = {{0, "s__f", R"({"input": "a\n)"}}},
                                           {.tool_calls = {{0, "", R"(b"})", true}}}},
                                          called_);
  ASSERT_EQ(events.size(), 5U);
  EXPECT_EQ(events[1].find("delta")->text(), "a\nb");
  const Json& item = *events[3].find("item");
  EXPECT_EQ(item.find("type")->text(), "custom_tool_call");
  EXPECT_EQ(item.find("namespace")->text(), "s");
  EXPECT_EQ(item.find("name")->text(), "f");
  EXPECT_EQ(item.find("input")->text(), "a\nb");
}

}  // namespace
}  // namespace weir::server
