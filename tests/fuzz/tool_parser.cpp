// An input is a tool, a zero byte, and a model's output. Whole or a character at a time, it must
// give the same events, and a complete call's arguments must be a JSON object.
#include "chat/tool_parser.h"

#include <cstddef>
#include <cstdlib>

#include "text/jinja/json.h"
#include "text/utf8.h"

namespace {

using weir::chat::ToolParser;

ToolParser::Events parse(const std::string& tool, std::string_view output, bool whole,
                         bool cut_off) {
  ToolParser parser({&tool, 1});
  ToolParser::Events all;
  const auto take = [&](const ToolParser::Events& events) {
    for (const auto& [kind, text] : events) {
      if (all.empty() || all.back().kind != kind) all.push_back({kind});
      all.back().text += text;
    }
  };
  while (!output.empty()) {
    const std::size_t size = whole ? output.size() : weir::text::first_character(output).size;
    take(parser.feed(output.substr(0, size)));
    output.remove_prefix(size);
  }
  take(parser.finish(cut_off));
  return all;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view input(data, size);
  const std::size_t cut = input.find('\0');
  const std::string tool(input.substr(0, cut));
  const std::string output = weir::text::replace_invalid(input.substr(cut + 1));
  const bool cut_off = size % 2 == 0;

  const ToolParser::Events events = parse(tool, output, true, cut_off);
  if (events != parse(tool, output, false, cut_off)) std::abort();
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (weir::text::valid_prefix(events[i].text) < events[i].text.size()) std::abort();
    if (events[i].kind != ToolParser::Event::Kind::end) continue;
    if (!weir::text::jinja::parse_json(events[i - 1].text).value_or(false).is_dict()) std::abort();
  }
  return 0;
}
