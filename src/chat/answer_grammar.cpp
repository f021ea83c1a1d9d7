#include "chat/answer_grammar.h"

#include <algorithm>
#include <set>

#include "grammar/json.h"
#include "grammar/pattern.h"

namespace weir::chat {
namespace {

using grammar::Term;
using Choice = ToolChoice::Kind;
using Rigour = Callable::Rigour;
using Format = ResponseFormat::Kind;

/// The tools that the request lets the model call.
std::vector<Callable> callable_tools(const Request& request, CallForm form) {
  const std::set<std::string_view> strict(request.strict_tools.begin(), request.strict_tools.end());
  std::set<std::string_view> unknown = strict;
  const Choice kind = request.tool_choice.kind;
  const std::string& chosen = request.tool_choice.name;
  // A model that was trained to call, and chooses to, knows best how. Any other needs the schema's
  // help.
  const Rigour usual =
      kind == Choice::automatic && form != CallForm::taught ? Rigour::none : Rigour::lenient;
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

Term matching(grammar::Grammar& rules, std::string_view pattern, bool matches = true) {
  grammar::Budget budget;
  grammar::Dfa texts = grammar::compile_pattern(pattern, budget);
  return rules.text(matches ? std::move(texts) : texts.complement(budget), {},
                    grammar::Spelling::raw, budget);
}

Term format_grammar(const ResponseFormat& format, AnswerGrammar& answer) try {
  if (format.kind == Format::text) return Term::nothing;
  if (format.kind == Format::pattern) {
    const Term texts = matching(answer.grammar, concat("^(?:", format.schema, ")$"));
    if (texts == Term::nothing) grammar::refuse("no text matches the pattern");
    return texts;
  }
  grammar::Budget budget;
  const std::string_view schema =
      format.kind == Format::json_object ? grammar::any_object : format.schema;
  grammar::JsonTerms terms(answer.grammar, schema, {.lenient = !format.strict}, budget);
  for (const std::string& path : terms.waived())
    answer.unenforced.push_back("response_format" + path);
  return terms.document();
} catch (const Error& error) {
  fail_field({"response_format"}, ": ", error.what());
}

/// One or more, or `nothing` if no tool may be called.
Term calls_grammar(const Request& request, CallStyle style, AnswerGrammar& answer) {
  grammar::Grammar& rules = answer.grammar;
  const std::vector<Callable> tools = callable_tools(request, style.form);
  if (tools.empty()) return Term::nothing;
  const Term call = call_grammar(rules, tools, style, answer.unenforced);
  // A model that was not trained to call would repeat itself until its context was full.
  if (!request.parallel_tool_calls || request.tool_choice.kind == Choice::named ||
      style.form == CallForm::taught)
    return call;
  return rules.sequence(call, rules.repeat(rules.sequence(rules.literal("\n"), call), {}));
}

/// Where no token can start the calls' grammar, the text before them is part of it.
Term text_and_calls(grammar::Grammar& rules, Term calls, CallForm form) {
  if (form == CallForm::bare) {
    return rules.choice(
        {calls, matching(rules, R"(^\s*;?\s*\{\s*"(name|type)|<tool_call>|<function=)", false)});
  }
  return rules.sequence(matching(rules, "<tool_call>|<function=", false), rules.optional(calls));
}

}  // namespace

AnswerGrammar answer_grammar(const Request& request, CallStyle style) {
  AnswerGrammar answer;
  grammar::Grammar& rules = answer.grammar;
  const Term document = format_grammar(request.response_format, answer);
  const ToolChoice& choice = request.tool_choice;
  const bool must_call = choice.kind == Choice::required || choice.kind == Choice::named;
  const bool guides_calls = must_call || document != Term::nothing ||
                            !request.strict_tools.empty() || !request.parallel_tool_calls ||
                            choice.only_offered || style.form == CallForm::taught;
  const Term calls = guides_calls ? calls_grammar(request, style, answer) : Term::nothing;

  if (must_call || document != Term::nothing) {
    answer.whole = must_call ? calls : rules.choice({document, calls});
  } else if (style.has_tokens) {
    answer.calls = calls;
  } else if (calls != Term::nothing) {
    answer.whole = text_and_calls(rules, calls, style.form);
  }
  answer.after_reasoning = rules.sequence(rules.repeat(rules.literal("\n"), {0, 2}), answer.whole);
  answer.spells_calls = !style.has_tokens && calls != Term::nothing;
  return answer;
}

}  // namespace weir::chat
