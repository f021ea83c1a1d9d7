#include "grammar/json.h"

#include <algorithm>
#include <string>
#include <utility>

#include "json/json.h"

namespace weir::grammar {
namespace {

constexpr std::uint32_t max_indent = 40;

Term or_unsatisfiable(Term term, std::string_view what) {
  if (term == Term::nothing) fail(ErrorKind::invalid_argument, "the schema allows no ", what);
  return term;
}

}  // namespace

Term json_literal(Grammar& grammar, std::string_view text) {
  return grammar.literal(Json(text).dump());
}

JsonTerms::JsonTerms(Grammar& grammar, std::string_view schema, JsonOptions options, Budget& budget)
    : grammar_(grammar),
      options_(options),
      budget_(budget),
      schema_(schema, options.lenient, budget),
      values_(schema_, options.lenient, budget),
      rules_(values_.all().size(), Term::nothing),
      own_strings_(grammar, Spelling::json) {
  const Term indent = grammar_.repeat(grammar_.one_of(" \t"), {0, max_indent});
  const Term blank = grammar_.literal(" ");
  space_ = grammar_.choice({Term::empty, blank, grammar_.sequence(grammar_.literal("\n"), indent)});
  comma_ = grammar_.sequence(grammar_.literal(","), space_);
  colon_ = grammar_.sequence(grammar_.literal(":"), grammar_.optional(blank));

  // Only a kind of value that can be finished gets a rule, so no text leads into a dead end.
  Values::Id id = 0;
  try {
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t left = rules_.size(); left > 0; --left) {
        id = left - 1;
        budget_.spend(1);
        if (rules_[id] != Term::nothing) continue;
        if (scalars(*value(id).shape, true) != Term::nothing || has_container(value(id))) {
          rules_[id] = grammar_.rule();
          grew = true;
        }
      }
    }
    for (id = 0; id < rules_.size(); ++id) {
      if (rules_[id] == Term::nothing) continue;
      grammar_.define(rules_[id],
                      grammar_.choice({scalars(*value(id).shape, true), containers(value(id))}));
    }
  } catch (const Refusal& reason) {
    schema_.reject(value(id).demands, reason);
  }
}

Term JsonTerms::document() { return or_unsatisfiable(term(0), "value"); }

Term JsonTerms::objects() {
  return or_unsatisfiable(containers({.objects = value(0).objects}), "object");
}

Term JsonTerms::all_but_strings(Values::Id id) {
  return grammar_.choice({scalars(*value(id).shape, false), containers(value(id))});
}

Term JsonTerms::scalars(const Shape& shape, bool with_strings) {
  budget_.spend(1 + shape.numbers.size() + shape.strings.size());
  std::vector<Term> options;
  if (shape.has_null) options.push_back(grammar_.literal("null"));
  if (shape.has_true) options.push_back(grammar_.literal("true"));
  if (shape.has_false) options.push_back(grammar_.literal("false"));
  for (const NumberShape& number : shape.numbers) {
    const auto [entry, added] = numbers_.try_emplace(number);
    if (added) {
      auto [texts, max_length] = numerals(number, budget_);
      entry->second = grammar_.text(std::move(texts), {0, max_length}, Spelling::raw, budget_);
    }
    options.push_back(entry->second);
  }
  if (with_strings) {
    for (const StringShape& strings : shape.strings) options.push_back(string(strings));
  }
  return grammar_.choice(std::move(options));
}

Term JsonTerms::string(const StringShape& shape) {
  StringTerms& strings = options_.strings ? *options_.strings : own_strings_;
  const Term mark = grammar_.literal("\"");
  return grammar_.sequence({mark, strings.term(shape, budget_), mark});
}

/// Whether an array or an object of this kind can be made of the kinds that have a rule so far.
bool JsonTerms::has_container(const Values::Value& value) {
  const auto exists = [&](Values::Id id) {
    budget_.spend(1);
    return rules_[id] != Term::nothing;
  };
  const auto array_exists = [&](const Values::Array& array) {
    for (std::size_t i = 0; i < array.length.min && i <= array.prefix.size(); ++i) {
      if (!exists(i < array.prefix.size() ? array.prefix[i] : array.rest)) return false;
    }
    return true;
  };
  const auto object_exists = [&](const Values::Object& object) {
    std::uint32_t required = 0;
    bool any = false;
    for (const auto& named : object.named) {
      if (named.required && !exists(named.value)) return false;
      required += named.required;
      any |= exists(named.value);
    }
    for (const auto& others : object.others) any |= exists(others.value);
    return required <= object.size.max && (any || object.size.min == 0);
  };
  return std::ranges::any_of(value.arrays, array_exists) ||
         std::ranges::any_of(value.objects, object_exists);
}

Term JsonTerms::containers(const Values::Value& value) {
  std::vector<Term> options;
  options.reserve(value.arrays.size() + value.objects.size());
  for (const Values::Array& each : value.arrays) options.push_back(array(each));
  for (const Values::Object& each : value.objects) options.push_back(object(each));
  return grammar_.choice(std::move(options));
}

Term JsonTerms::bracketed(std::string_view open, Term items, bool may_be_empty,
                          std::string_view close) {
  const Term end = grammar_.literal(close);
  const Term filled = grammar_.sequence({space_, items, space_, end});
  return grammar_.sequence(grammar_.literal(open),
                           grammar_.choice({may_be_empty ? end : Term::nothing, filled}));
}

Term JsonTerms::array(const Values::Array& array) {
  const auto [min, max] = array.length;
  // The first item is spelt out even if it is not in the prefix, since it has no comma.
  const std::uint32_t fixed =
      std::min<std::size_t>(std::max<std::size_t>(array.prefix.size(), 1), max);
  Term items = grammar_.repeat(grammar_.sequence(comma_, term(array.rest)),
                               {min - std::min(min, fixed), max == unbounded ? max : max - fixed});
  for (std::uint32_t i = fixed; i-- > 0;) {
    items = grammar_.sequence(term(i < array.prefix.size() ? array.prefix[i] : array.rest), items);
    if (i > 0) items = grammar_.sequence(comma_, items);
    if (i > 0 && i >= min) items = grammar_.optional(items);
  }
  return bracketed("[", max == 0 ? Term::nothing : items, min == 0, "]");
}

Term JsonTerms::object(const Values::Object& object) {
  Members members{
      .separator = comma_, .size = {1, object.size.max}, .any_order = options_.any_order};
  bool may_be_empty = object.size.min == 0;
  for (const auto& [name, id, required] : object.named) {
    members.named.push_back(
        {grammar_.sequence({json_literal(grammar_, name), colon_, term(id)}), required});
    may_be_empty &= !required;
  }
  for (const auto& [names, id] : object.others) {
    const Term member =
        grammar_.sequence({string({std::make_shared<Dfa>(names)}), colon_, term(id)});
    members.other = grammar_.choice({members.other, member});
  }
  return bracketed("{", grammar_.members(std::move(members)), may_be_empty, "}");
}

}  // namespace weir::grammar
