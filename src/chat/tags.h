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

}  // namespace weir::chat
