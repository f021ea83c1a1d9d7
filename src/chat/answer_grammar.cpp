#include "chat/answer_grammar.h"

#include <algorithm>
#include <set>

#include "grammar/json.h"

namespace weir::chat {
namespace {

using grammar::Term;
using Choice = ToolChoice::Kind;
using Rigour = Callable::Rigour;
using Format = ResponseFormat::Kind;

/// The tools that the request lets the model call.
std::vector<Callable> callable_tools(const Request& request) {
  const std::set<std::string_view> strict(request.strict_tools.begin(), request.strict_tools.end());
  std::set<std::string_view> unknown = strict;
  const auto& [kind, chosen] = request.tool_choice;
  // A model that chooses to call knows best how; one that is made to may need the schema's help.
  const Rigour usual = kind == Choice::automatic ? Rigour::none : Rigour::lenient;
  std::vector<Callable> tools;
  for (const std::string& source : request.prompt.tools) {
    const ToolSchema tool(source);
    const std::string& name = tool.name();
    unknown.erase(name);
    if (name.empty() || kind == Choice::none || (kind == Choice::named && name != chosen)) continue;
    tools.push_back({tool, strict.contains(name) ? Rigour::strict : usual});
  }
  if (!unknown.empty()) {
    fail_field({"strict_tools"}, " names ", quote(*unknown.begin()),
               ", which is not among the tools");
  }
  if (kind == Choice::named && tools.empty()) {
    fail_field({"tool_choice"}, " names ", quote(chosen), ", which is not among the tools");
  }
  if (kind == Choice::required && tools.empty()) {
    fail_field({"tool_choice"}, " requires a call, but there are no tools");
  }
  return tools;
}

Term format_grammar(grammar::Grammar& rules, const ResponseFormat& format) {
  if (format.kind == Format::text) return Term::nothing;
  try {
    grammar::Budget budget;
    const bool any = format.kind == Format::json_object;
    return grammar::JsonTerms(rules, any ? grammar::any_object : format.schema, {}, budget)
        .document();
  } catch (const Error& error) {
    fail_field({"response_format"}, ": ", error.what());
  }
}

}  // namespace

AnswerGrammar answer_grammar(const Request& request, std::optional<CallForm> form) {
  AnswerGrammar answer;
  grammar::Grammar& rules = answer.grammar;
  const Term document = format_grammar(rules, request.response_format);
  const Choice choice = request.tool_choice.kind;
  const bool must_call = choice == Choice::required || choice == Choice::named;

  Term calls = Term::nothing;
  if (must_call || document != Term::nothing || !request.strict_tools.empty() ||
      !request.parallel_tool_calls) {
    const std::vector<Callable> tools = callable_tools(request);
    if (form && !tools.empty()) {
      const Term call = call_grammar(rules, tools, *form);
      const bool several = request.parallel_tool_calls && choice != Choice::named;
      const Term more = rules.sequence(rules.literal("\n"), call);
      calls = rules.sequence(call, several ? rules.repeat(more, {}) : Term::empty);
    } else if (must_call || std::ranges::count(tools, Rigour::strict, &Callable::rigour) > 0) {
      constexpr std::string_view why = " cannot be enforced: this model has no <tool_call> token";
      if (must_call) fail_field({"tool_choice"}, why);
      throw Error(ErrorKind::invalid_argument, concat("a strict tool", why), {"tools"});
    }
  }
  if (must_call || document != Term::nothing) {
    answer.whole = must_call ? calls : rules.choice({document, calls});
    answer.after_reasoning =
        rules.sequence(rules.repeat(rules.literal("\n"), {0, 2}), answer.whole);
  } else {
    answer.calls = calls;
  }
  return answer;
}

}  // namespace weir::chat
