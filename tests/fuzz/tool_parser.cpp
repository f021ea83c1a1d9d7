// An input is a tool, a zero byte, and a model's output. Whole or a character at a time, it must
// give the same events, and a complete call's arguments must be a JSON object.
#include "base/utf8.h"
#include "chat/tool_events.h"
#include "fuzz/fuzz.h"
#include "json/parse.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using weir::chat::ToolParser;
  std::string_view input(data, size);
  const std::string tool(weir::fuzz::take(input));
  const std::string output = weir::replace_invalid(input);
  const auto parse = [&](auto next_size) {
    return weir::test::tool_events({&tool, 1}, output, size % 2 == 0, next_size);
  };

  const ToolParser::Events events = parse([](auto rest) { return rest.size(); });
  if (events != parse([](auto rest) { return weir::first_character(rest).size; })) {
    std::abort();
  }
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (weir::valid_prefix(events[i].text) < events[i].text.size()) std::abort();
    if (events[i].kind != ToolParser::Event::Kind::end) continue;
    if (!weir::json::try_parse(events[i - 1].text).value_or(false).is_object()) std::abort();
    weir::fuzz::accept();
  }
  return 0;
}
