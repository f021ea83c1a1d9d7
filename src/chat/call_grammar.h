#pragma once

#include <string_view>
#include <vector>

#include "chat/tool_schema.h"
#include "grammar/grammar.h"

namespace weir::chat {

/// How a model writes what is between <tool_call> and </tool_call>.
enum class CallForm {
  xml,   ///< <function=NAME>, and a <parameter=KEY> for each argument: Qwen3.5.
  json,  ///< {"name": ..., "arguments": ...}: Qwen3.
};

/// A grammar is over bytes, so the two tags' tokens stand in it as bytes that UTF-8 never has.
inline constexpr std::string_view opening_symbol = "\xFE";
inline constexpr std::string_view closing_symbol = "\xFF";

struct Callable {
  /// How far the arguments are held to the tool's schema.
  enum class Rigour {
    none,     ///< Any arguments.
    lenient,  ///< As far as it can be enforced.
    strict,   ///< Wholly, or it is an error.
  };

  ToolSchema tool;
  Rigour rigour;
};

/// One whole call of any of the tools, with its tags. Arguments may come in any order.
grammar::Term call_grammar(grammar::Grammar& grammar, const std::vector<Callable>& tools,
                           CallForm form);

}  // namespace weir::chat
