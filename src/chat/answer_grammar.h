#pragma once

#include <string>
#include <vector>

#include "chat/call_grammar.h"
#include "grammar/grammar.h"
#include "weir/request.h"

namespace weir::chat {

/// What a request's format and tool settings leave of the answer. A term is `nothing` where the
/// model is free.
struct AnswerGrammar {
  grammar::Grammar grammar;
  grammar::Term whole{};                ///< The answer, from its first byte.
  grammar::Term after_reasoning{};      ///< The same, after the blank line that follows </think>.
  grammar::Term calls{};                ///< The rest of a free answer, from its first <tool_call>.
  bool spells_calls = false;            ///< `whole` has calls whose tags are no tokens.
  std::vector<std::string> unenforced;  ///< As in PreparedRequest.
};

/// Throws ErrorKind::invalid_argument for what cannot be enforced.
AnswerGrammar answer_grammar(const Request& request, CallStyle style);

}  // namespace weir::chat
