#include "grammar/json.h"

#include <algorithm>
#include <string>
#include <utility>

#include "grammar/pattern.h"
#include "json/json.h"

namespace weir::grammar {
namespace {

constexpr std::uint32_t max_indent = 40;

Term or_unsatisfiable(Term term, std::string_view what) {
  if (term == Term::nothing) fail(ErrorKind::invalid_argument, "the schema allows no ", what);
  return term;
}

bool may_be_empty(const Values::Array& array) {
  return array.length.min == 0 && array.count.min == 0;
}

/// One numeral for each number. A fraction has no more digits than a double tells apart.
const Dfa& canonical_numerals() {
  static const Dfa texts = [] {
    Budget budget;
    return compile_pattern(R"(^(0|-?[1-9]\d*|(?=.{1,16}$)-?(0|[1-9]\d*)\.\d*[1-9])$)", budget);
  }();
  return texts;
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
      values_(schema_, budget),
      rules_(values_.all().size(), Term::nothing),
      own_strings_(grammar, Spelling::json) {
  const Term indent = grammar_.repeat(grammar_.one_of(" \t"), {0, max_indent});
  const Term blank = grammar_.literal(" ");
  const Term space =
      grammar_.choice({Term::empty, blank, grammar_.sequence(grammar_.literal("\n"), indent)});
  free_ = {space, grammar_.sequence(grammar_.literal(","), space),
           grammar_.sequence(grammar_.literal(":"), grammar_.optional(blank))};
  canonical_ = {Term::empty, grammar_.literal(", "), grammar_.literal(": ")};

  // Only a kind of value that can be finished gets a rule, so no text leads into a dead end.
  Values::Id id = 0;
  try {
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t left = rules_.size(); left > 0; --left) {
        id = left - 1;
        budget_.spend(1);
        if (rules_[id] != Term::nothing) continue;
        if (scalars(value(id), true) != Term::nothing || has_container(value(id))) {
          rules_[id] = grammar_.rule();
          grew = true;
        }
      }
    }
    for (id = 0; id < rules_.size(); ++id) {
      if (rules_[id] == Term::nothing) continue;
      grammar_.define(rules_[id],
                      grammar_.choice({scalars(value(id), true), containers(value(id))}));
    }
    for (id = 0; id < rules_.size(); ++id) {
      for (const Values::Array& array : value(id).arrays) check_set(array);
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
  return grammar_.choice({scalars(value(id), false), containers(value(id))});
}

Term JsonTerms::scalars(const Values::Value& value, bool with_strings) {
  const Shape& shape = *value.shape;
  budget_.spend(1 + shape.numbers.size() + shape.strings.size());
  std::vector<Term> options;
  if (shape.has_null) options.push_back(grammar_.literal("null"));
  if (shape.has_true) options.push_back(grammar_.literal("true"));
  if (shape.has_false) options.push_back(grammar_.literal("false"));
  for (const NumberShape& each : shape.numbers) options.push_back(number(each, value.canonical));
  if (with_strings) {
    for (const StringShape& strings : shape.strings)
      options.push_back(string(strings, value.canonical));
  }
  return grammar_.choice(std::move(options));
}

Term JsonTerms::number(const NumberShape& shape, bool canonical) {
  const auto [entry, added] = numbers_.try_emplace({shape, canonical});
  if (!added) return entry->second;
  auto [texts, max_length] = numerals(shape, budget_);
  if (canonical) texts = texts.intersect(canonical_numerals(), budget_);
  return entry->second = grammar_.text(std::move(texts), {0, max_length}, Spelling::raw, budget_);
}

Term JsonTerms::string(const StringShape& shape, bool canonical) {
  StringTerms& strings = options_.strings ? *options_.strings : own_strings_;
  const Term mark = grammar_.literal("\"");
  return grammar_.sequence({mark, strings.term(shape, budget_, canonical), mark});
}

/// Whether an array or an object of this kind can be made of the kinds that have a rule so far.
bool JsonTerms::has_container(const Values::Value& value) {
  const auto exists = [&](Values::Id id) {
    budget_.spend(1);
    return rules_[id] != Term::nothing;
  };
  const auto array_exists = [&](const Values::Array& array) {
    if (!array.matches.empty())
      return may_be_empty(array) || items(array, free_.comma) != Term::nothing;
    return std::ranges::all_of(
        std::span(array.items).first(std::min<std::size_t>(array.length.min, array.items.size())),
        exists);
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
  const Term comma = (value.canonical ? canonical_ : free_).comma;
  for (const Values::Array& array : value.arrays) {
    const Term inner = array.unique ? set(array, comma) : items(array, comma);
    options.push_back(bracketed("[]", inner, may_be_empty(array), value.canonical));
  }
  for (const Values::Object& each : value.objects) options.push_back(object(each, value.canonical));
  return grammar_.choice(std::move(options));
}

Term JsonTerms::bracketed(std::string_view brackets, Term items, bool may_be_empty,
                          bool canonical) {
  const Term space = (canonical ? canonical_ : free_).inside;
  const Term end = grammar_.literal(brackets.substr(1));
  const Term filled = grammar_.sequence({space, items, space, end});
  return grammar_.sequence(grammar_.literal(brackets.substr(0, 1)),
                           grammar_.choice({may_be_empty ? end : Term::nothing, filled}));
}

/// One or more. It works back from the end, with a term for each count of matches so far.
Term JsonTerms::items(const Values::Array& array, Term comma) {
  const auto at = [&](const std::vector<Values::Id>& ids, std::size_t index) {
    return ids.empty() ? Term::nothing : term(ids[std::min(index, ids.size() - 1)]);
  };
  const auto [min, max] = array.length;
  const std::uint32_t counted = array.count.max == unbounded ? array.count.min : array.count.max;
  // The first item is spelt out even if it is not in the prefix, since it has no comma.
  std::uint32_t fixed =
      std::min<std::size_t>(std::max<std::size_t>(array.items.size() - 1, 1), max);
  if (counted > 0) fixed = max == unbounded ? std::max(fixed, min) : max;
  if (fixed == 0) return Term::nothing;
  budget_.spend(std::size_t{16} * std::min(fixed, 1U << 24) * counted);

  const Extent more{min - std::min(min, fixed), max == unbounded ? max : max - fixed};
  std::vector<Term> after(counted + 2, Term::nothing);
  for (std::uint32_t k = counted + 1; k-- > 0;) {
    const Term match = more.max == 0
                           ? Term::nothing
                           : grammar_.sequence({comma, at(array.matches, fixed), after[k + 1]});
    after[k] =
        grammar_.sequence(grammar_.repeat(grammar_.sequence(comma, at(array.items, fixed)), more),
                          k >= array.count.min ? grammar_.optional(match) : match);
  }
  for (std::uint32_t i = fixed; i-- > 0;) {
    for (std::uint32_t k = 0; k <= counted; ++k) {
      after[k] = grammar_.choice({grammar_.sequence(at(array.items, i), after[k]),
                                  grammar_.sequence(at(array.matches, i), after[k + 1])});
      if (i > 0) after[k] = grammar_.sequence(comma, after[k]);
      if (i > 0 && i >= min && k >= array.count.min) after[k] = grammar_.optional(after[k]);
    }
  }
  return after[0];
}

Term JsonTerms::set(const Values::Array& array, Term comma) {
  Distinct set{.separator = comma, .length = array.length & Extent{.min = 1}};
  for (const Values::Id id : array.items) {
    if (term(id) == Term::nothing && set.items.size() < set.length.min) return Term::nothing;
    set.items.push_back(term(id));
  }
  return grammar_.distinct(std::move(set));
}

/// Whatever came before it, each item that is needed must have a value left.
void JsonTerms::check_set(const Values::Array& array) {
  for (std::size_t i = 0; array.unique && i < array.items.size() && i < array.length.min; ++i) {
    const Term item = term(array.items[i]);
    if (item != Term::nothing &&
        !grammar_.holds(item, i + 1 < array.items.size() ? i + 1 : array.length.min, budget_)) {
      refuse("its items have too few values for its minItems to be unique");
    }
  }
}

Term JsonTerms::object(const Values::Object& object, bool canonical) {
  const auto [inside, comma, colon] = canonical ? canonical_ : free_;
  Members members{.separator = comma,
                  .size = {1, object.size.max},
                  .any_order = options_.any_order && !canonical};
  bool may_be_empty = object.size.min == 0;
  for (const auto& [name, id, required] : object.named) {
    members.named.push_back(
        {grammar_.sequence({json_literal(grammar_, name), colon, term(id)}), required});
    may_be_empty &= !required;
  }
  for (const auto& [names, id] : object.others) {
    const Term member =
        grammar_.sequence({string({std::make_shared<Dfa>(names)}, canonical), colon, term(id)});
    members.other = grammar_.choice({members.other, member});
  }
  return bracketed("{}", grammar_.members(std::move(members)), may_be_empty, canonical);
}

}  // namespace weir::grammar
