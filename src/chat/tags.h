// The markup that a model writes in its own replies.
#pragma once

#include <optional>
#include <string_view>

#include "text/tokenizer.h"

namespace weir::chat {

inline constexpr std::string_view think_open = "<think>";
inline constexpr std::string_view think_close = "</think>";
inline constexpr std::string_view call_open = "<tool_call>";
inline constexpr std::string_view call_close = "</tool_call>";

/// Only these tokens open and close reasoning: their spellings in other tokens are text.
struct ThinkTokens {
  Token open;
  Token close;
};

/// Nothing if the model does not reason.
inline std::optional<ThinkTokens> find_think_tokens(const text::Tokenizer& tokenizer) {
  const auto open = tokenizer.find(think_open);
  const auto close = tokenizer.find(think_close);
  if (!open || !close) return std::nullopt;
  return ThinkTokens{*open, *close};
}

inline constexpr std::string_view blanks = " \t\r\n";

inline std::string_view trim_left(std::string_view text) {
  const std::size_t first = text.find_first_not_of(blanks);
  return text.substr(first == text.npos ? text.size() : first);
}

inline std::string_view trim_right(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

inline std::string_view trim(std::string_view text) { return trim_left(trim_right(text)); }

}  // namespace weir::chat
