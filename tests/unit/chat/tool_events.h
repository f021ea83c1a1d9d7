#pragma once

#include "chat/tool_parser.h"

namespace weir::test {

/// Feeds pieces of the sizes that `next_size` gives for what is left, and joins neighbouring
/// events.
template <class NextSize>
chat::ToolParser::Events tool_events(std::span<const std::string> tools, std::string_view output,
                                     bool cut_off, NextSize next_size) {
  chat::ToolParser parser(tools);
  chat::ToolParser::Events all;
  const auto take = [&](const chat::ToolParser::Events& events) {
    for (const auto& [kind, text] : events) {
      if (all.empty() || all.back().kind != kind) all.push_back({kind});
      all.back().text += text;
    }
  };
  while (!output.empty()) {
    const std::string_view piece = output.substr(0, next_size(output));
    take(parser.feed(piece));
    output.remove_prefix(piece.size());
  }
  take(parser.finish(cut_off));
  return all;
}

}  // namespace weir::test
