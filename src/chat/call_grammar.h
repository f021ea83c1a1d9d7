#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/tags.h"
#include "chat/tool_schema.h"
#include "grammar/grammar.h"

namespace weir::chat {

/// A grammar is over bytes, so the two tags' tokens stand in it as bytes that UTF-8 never has.
inline constexpr std::string_view opening_symbol = "\xFE";
inline constexpr std::string_view closing_symbol = "\xFF";

struct CallStyle {
  CallForm form = CallForm::json;
  bool has_tokens = false;  ///< For the tags. Otherwise the model spells them, if it writes any.

  std::string_view opening() const { return has_tokens ? opening_symbol : call_open; }
  std::string_view closing() const { return has_tokens ? closing_symbol : call_close; }
};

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

/// One whole call of any of the tools, with its tags. Arguments may come in any order. It adds
/// what it passes over to `unenforced`.
grammar::Term call_grammar(grammar::Grammar& grammar, const std::vector<Callable>& tools,
                           CallStyle style, std::vector<std::string>& unenforced);

}  // namespace weir::chat
