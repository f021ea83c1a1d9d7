#include "chat/call_grammar.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "grammar/json.h"
#include "grammar/pattern.h"

namespace weir::chat {
namespace {

using namespace grammar;

using Rigour = Callable::Rigour;

/// The XML form has no escapes, so it cannot hold what ToolParser would take for a value's end.
struct Unambiguous {
  Dfa names;
  Dfa raw_strings;
  Dfa json_strings;
};

const Unambiguous& unambiguous() {
  static const Unambiguous texts = [] {
    const std::string inline_ends = R"(</parameter>\s*(<parameter=|</function>)|)"
                                    R"(</(parameter|function)>\s*(</[^>\n]*>\s*)*</tool_call>)";
    const std::string line_ends = R"((^|\n)</parameter>|\n</tool_call>|\n<parameter=)";
    Budget budget;
    return Unambiguous{compile_pattern(R"(^[^<>\n]{1,60}$)", budget),
                       compile_pattern(inline_ends + '|' + line_ends, budget).complement(budget),
                       compile_pattern(inline_ends, budget).complement(budget)};
  }();
  return texts;
}

/// A pattern for the raw strings that the parser would read as another type, and perhaps more.
std::string mistakable(const ParameterTypes& types) {
  constexpr std::pair<std::string_view, std::string_view> kinds[] = {
      {"null", "null|None"}, {"true", "true|True|false|False"},
      {"1", R"(-?\d+)"},     {"1.5", R"(-?\d+(\.\d+)?([eE][+-]?\d+)?)"},
      {"[]", R"(\[[^]*\])"}, {"{}", R"(\{[^]*\})"}};
  std::string options = "[]";
  for (const auto& [example, pattern] : kinds) {
    if (types.convert(example)) options += concat('|', pattern);
  }
  return concat(R"(^[ \t\r\n]*()", options, R"()[ \t\r\n]*$)");
}

/// The strings of all of a request's tools, which have most of their automata in common.
class ToolStrings {
 public:
  ToolStrings(Grammar& grammar, CallForm form)
      : grammar_(grammar),
        json_(grammar, Spelling::json,
              form == CallForm::xml ? std::optional(unambiguous().json_strings) : std::nullopt) {}

  StringTerms& json() { return json_; }

  /// For a parameter that the parser reads with these types.
  StringTerms& raw(const ParameterTypes& types, Budget& budget) {
    const std::string banned = mistakable(types);
    if (const auto known = raw_.find(banned); known != raw_.end()) return known->second;
    Dfa within = unambiguous().raw_strings.minus(compile_pattern(banned, budget), budget);
    return raw_.try_emplace(banned, grammar_, Spelling::raw, std::move(within)).first->second;
  }

 private:
  Grammar& grammar_;
  StringTerms json_;
  std::map<std::string, StringTerms> raw_;  ///< By the pattern of what is banned.
};

/// A tool's arguments as <parameter> blocks: strings are raw, and other values are JSON.
class XmlArguments {
 public:
  XmlArguments(Grammar& grammar, JsonTerms& json, const ToolSchema* strict_tool,
               ToolStrings& strings, Budget& budget)
      : grammar_(grammar),
        json_(json),
        strict_tool_(strict_tool),
        strings_(strings),
        budget_(budget) {}

  Term any() {
    std::vector<Term> options;
    for (const Values::Object& object : json_.value(0).objects) options.push_back(all(object));
    const Term term = grammar_.choice(std::move(options));
    if (term == Term::nothing) {
      fail(ErrorKind::invalid_argument,
           "no arguments that its schema allows can be written as "
           "<parameter> blocks; rename any property that is empty, very long, or has '<', '>' or a "
           "line break");
    }
    return term;
  }

 private:
  Term all(const Values::Object& object) {
    Members members{.size = object.size, .any_order = true};
    for (const auto& [name, id, required] : object.named) {
      const Term key = unambiguous().names.matches(name) ? grammar_.literal(name) : Term::nothing;
      members.named.push_back({block(key, value(id, name)), required});
    }
    for (const auto& [names, id] : object.others) {
      const Term key =
          grammar_.text(names.intersect(unambiguous().names, budget_), {}, Spelling::raw, budget_);
      members.other = grammar_.choice({members.other, block(key, value(id, {}))});
    }
    return grammar_.members(std::move(members));
  }

  Term block(Term key, Term text) {
    // Models give an empty string no line of its own.
    const Term lines = grammar_.sequence(text, grammar_.literal("\n"));
    return grammar_.sequence({grammar_.literal("<parameter="), key, grammar_.literal(">\n"),
                              grammar_.may_end(text) ? grammar_.optional(lines) : lines,
                              grammar_.literal("</parameter>\n")});
  }

  Term value(Values::Id id, std::string_view name) {
    const Shape& shape = *json_.value(id).shape;
    std::vector<Term> options{json_.all_but_strings(id)};
    // Qwen3.5's template prints these as Python does, so the model writes them so too.
    if (shape.has_null) options.push_back(grammar_.literal("None"));
    if (shape.has_true) options.push_back(grammar_.literal("True"));
    if (shape.has_false) options.push_back(grammar_.literal("False"));
    const bool exact = strict_tool_ && !json_.value(id).demands.empty();
    const ParameterTypes types =
        exact ? strict_tool_->types(name) : ParameterTypes(ParameterTypes::string);
    for (const StringShape& strings : shape.strings) {
      options.push_back(strings_.raw(types, budget_).term(strings, budget_));
    }
    return grammar_.choice(std::move(options));
  }

  Grammar& grammar_;
  JsonTerms& json_;
  const ToolSchema* strict_tool_;
  ToolStrings& strings_;
  Budget& budget_;
};

Term arguments(Grammar& grammar, std::string_view schema, const ToolSchema* strict_tool,
               CallForm form, ToolStrings& strings, Budget& budget, std::set<std::string>& waived) {
  const JsonOptions options{.lenient = !strict_tool, .any_order = true, .strings = &strings.json()};
  JsonTerms json(grammar, schema, options, budget);
  const Term objects = json.objects();
  waived = json.waived();
  if (form != CallForm::xml) return objects;
  return XmlArguments(grammar, json, strict_tool, strings, budget).any();
}

std::string schema_of(const ToolSchema& tool) {
  if (tool.parameters().is_null()) return R"({"maxProperties": 0})";
  return tool.parameters().dump();
}

}  // namespace

Term call_grammar(Grammar& grammar, const std::vector<Callable>& tools, CallStyle style,
                  std::vector<std::string>& unenforced) {
  const CallForm form = style.form;
  Budget strict_budget;
  Budget lenient_budget;
  Budget own_budget;
  ToolStrings strings(grammar, form);
  std::set<std::string> waived;
  const Term any_arguments =
      arguments(grammar, any_object, nullptr, form, strings, own_budget, waived);
  std::vector<Term> calls;
  for (const auto& [tool, rigour] : tools) {
    const std::string& name = tool.name();
    const bool strict = rigour == Rigour::strict;
    Term values = any_arguments;
    try {
      if (rigour != Rigour::none) {
        values = arguments(grammar, schema_of(tool), strict ? &tool : nullptr, form, strings,
                           strict ? strict_budget : lenient_budget, waived);
      }
    } catch (const Error& error) {
      if (strict) {
        throw Error(error.kind(), concat("strict tool ", quote(name), ": ", error.what()),
                    {"tools"});
      }
      waived = {"#"};
    }
    for (const std::string& path : std::exchange(waived, {}))
      unenforced.push_back(concat("tools#", name, path.substr(1)));
    calls.push_back(
        form == CallForm::xml
            ? grammar.sequence({grammar.literal(concat("<function=", name, ">\n")), values,
                                grammar.literal("</function>")})
            : grammar.sequence({grammar.literal("{\"name\": "), json_literal(grammar, name),
                                grammar.literal(form == CallForm::bare ? ", \"parameters\": "
                                                                       : ", \"arguments\": "),
                                values, grammar.literal("}")}));
  }
  const Term call = grammar.choice(std::move(calls));
  if (form == CallForm::bare) return call;
  return grammar.sequence({grammar.literal(concat(style.opening(), '\n')), call,
                           grammar.literal(concat('\n', style.closing()))});
}

}  // namespace weir::chat
