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

/// How a model writes a call.
enum class CallForm {
  xml,     ///< Between the tags, <function=NAME> and a <parameter=KEY> for each argument: Qwen3.5.
  json,    ///< Between the tags, {"name": ..., "arguments": ...}: Qwen3.
  taught,  ///< The same, since Weir's own prompt says so: its template has no tools.
  bare,    ///< With no tags, {"name": ..., "parameters": ...}: Llama 3.1.
};

/// Special tokens give no text, but for those that say where something is in an image.
inline bool is_hidden(const text::Tokenizer& tokenizer, Token token) {
  const std::string_view spelling = tokenizer.bytes(token);
  return tokenizer.is_special(token) && !spelling.starts_with("<|box_") &&
         !spelling.starts_with("<|quad_") && !spelling.starts_with("<|object_ref_");
}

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
