#include "grammar/shape.h"

#include <cmath>
#include <iterator>
#include <map>
#include <optional>

namespace weir::grammar {
namespace {

// What copying a part costs.

std::size_t weight(const Demands& demands) { return 1 + demands.size() / 8; }
std::size_t weight(const NumberShape& shape) { return 1 + shape.multiple_of.size(); }
std::size_t weight(const StringShape& shape) { return 1 + shape.formats.size(); }

std::size_t weight(const ArrayShape& shape) {
  std::size_t sum = 1 + weight(shape.rest);
  for (const Demands& item : shape.prefix) sum += weight(item);
  return sum;
}

std::size_t weight(const ObjectShape& shape) {
  std::size_t sum =
      2 + shape.rules.size() + shape.evaluated.names.size() + shape.evaluated.patterns.size();
  for (const Property& p : shape.properties) sum += 1 + weight(p.value) + p.name.size() / 32;
  return sum;
}

// Whether a part holds every value of its type.

bool is_whole(const NumberShape& shape) { return shape == NumberShape{}; }
bool is_whole(const StringShape& shape) { return shape == StringShape{}; }

bool is_whole(const ArrayShape& shape) {
  return shape.prefix.empty() && shape.rest.empty() && shape.length == Extent{} && !shape.unique &&
         !shape.contains;
}

bool is_whole(const ObjectShape& shape) {
  return shape.properties.empty() && shape.rules.empty() && shape.size == Extent{};
}

// Whether a part says what has been evaluated, which a wider part would not.

bool evaluates(const auto&) { return false; }
bool evaluates(const ArrayShape& shape) { return shape.evaluated > 0 || shape.contains; }
bool evaluates(const ObjectShape& shape) { return !shape.evaluated.empty(); }

// The intersection of two parts, or nothing if it is plainly empty.

std::optional<NumberShape> meet(NumberShape a, const NumberShape& b, Budget&) {
  const auto tighten = [](std::optional<Bound>& ours, const std::optional<Bound>& other, int side) {
    if (other && (!ours || (side > 0 ? other->value > ours->value : other->value < ours->value) ||
                  (other->value == ours->value && other->exclusive))) {
      ours = other;
    }
  };
  tighten(a.min, b.min, 1);
  tighten(a.max, b.max, -1);
  a.integer |= b.integer;
  a.multiple_of.insert(a.multiple_of.end(), b.multiple_of.begin(), b.multiple_of.end());
  if (!a.min || !a.max) return a;
  const Number min = a.min->value;
  const Number max = a.max->value;
  if (min > max || (min == max && (a.min->exclusive || a.max->exclusive))) return std::nullopt;
  if (a.integer && Number{std::ceil(min.nearest), min.rest} > max) return std::nullopt;
  return a;
}

std::optional<StringShape> meet(StringShape a, const StringShape& b, Budget& budget) {
  a.length = a.length & b.length;
  if (a.length.empty()) return std::nullopt;
  if (!a.texts) {
    a.texts = b.texts;
  } else if (b.texts && b.texts != a.texts) {
    a.texts = std::make_shared<Dfa>(a.texts->intersect(*b.texts, budget));
  }
  if (a.texts && a.texts->empty()) return std::nullopt;
  a.formats.insert(a.formats.end(), b.formats.begin(), b.formats.end());
  return a;
}

std::optional<ArrayShape> meet(const ArrayShape& a, const ArrayShape& b, Budget& budget) {
  ArrayShape both{.rest = a.rest + b.rest,
                  .length = a.length & b.length,
                  .unique = a.unique || b.unique,
                  .contains = a.contains ? a.contains : b.contains,
                  .evaluated = std::max(a.evaluated, b.evaluated)};
  if (both.length.empty()) return std::nullopt;
  if (both.contains && (both.unique || (b.contains && both.contains != b.contains))) {
    refuse("an array can have only one 'contains', and then no 'uniqueItems'");
  }
  for (std::size_t i = 0; i < std::max(a.prefix.size(), b.prefix.size()); ++i) {
    both.prefix.push_back(a.item(i) + b.item(i));
    budget.spend(weight(both.prefix.back()));
  }
  return both;
}

std::optional<ObjectShape> meet(ObjectShape a, const ObjectShape& b, Budget&) {
  a.size = a.size & b.size;
  if (a.size.empty()) return std::nullopt;
  std::map<std::string_view, const Property*> theirs;
  for (const Property& property : b.properties) theirs[property.name] = &property;
  for (Property& property : a.properties) {
    const auto same = theirs.extract(property.name);
    if (!same) continue;
    property.value = property.value + same.mapped()->value;
    property.required |= same.mapped()->required;
    if (property.required && property.value == Demands{impossible}) return std::nullopt;
  }
  for (const Property& property : b.properties) {
    if (theirs.erase(property.name) != 0) a.properties.push_back(property);
  }
  a.rules.insert(a.rules.end(), b.rules.begin(), b.rules.end());
  a.lists_properties |= b.lists_properties;
  a.invites_others |= b.invites_others;
  a.evaluated.all |= b.evaluated.all;
  std::ranges::copy(b.evaluated.names, std::back_inserter(a.evaluated.names));
  std::ranges::copy(b.evaluated.patterns, std::back_inserter(a.evaluated.patterns));
  return a;
}

template <class Part>
void append(std::vector<Part>& parts, Part part) {
  // Every keyword leaves the other types whole, so unions would fill with copies of "any".
  if (!parts.empty() && is_whole(parts.front()) && !evaluates(part)) return;
  if (is_whole(part)) std::erase_if(parts, [](const Part& other) { return !evaluates(other); });
  if (parts.size() == max_alternatives) refuse("it has over ", max_alternatives, " alternatives");
  parts.push_back(std::move(part));
}

template <class Part>
void add_all(std::vector<Part>& parts, const std::vector<Part>& more, Budget& budget) {
  for (const Part& part : more) {
    budget.spend(weight(part));
    append(parts, part);
  }
}

template <class Part>
std::vector<Part> meet_all(const std::vector<Part>& ours, const std::vector<Part>& theirs,
                           Budget& budget) {
  std::vector<Part> parts;
  for (const Part& a : ours) {
    for (const Part& b : theirs) {
      budget.spend(weight(a) + weight(b));
      if (auto both = meet(a, b, budget)) append(parts, std::move(*both));
    }
  }
  return parts;
}

}  // namespace

Demands operator+(const Demands& a, const Demands& b) {
  Demands both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  if (!both.empty() && both.front() == impossible) both.resize(1);
  return both;
}

Dfa StringShape::automaton(Budget& budget) const {
  Dfa all = texts ? *texts : Dfa::anything();
  budget.spend(all.states().size());
  for (const Dfa* format : formats) all = all.intersect(*format, budget);
  return all;
}

bool NameRule::covers(const std::string& name) const {
  return !std::binary_search(except.begin(), except.end(), name) &&
         (!names || names->matches(name));
}

void Shape::add(const Shape& other, Budget& budget) {
  budget.spend(1);
  has_null |= other.has_null;
  has_true |= other.has_true;
  has_false |= other.has_false;
  add_all(numbers, other.numbers, budget);
  add_all(strings, other.strings, budget);
  add_all(arrays, other.arrays, budget);
  add_all(objects, other.objects, budget);
}

Shape Shape::intersect(const Shape& other, Budget& budget) const {
  budget.spend(1);
  return {has_null && other.has_null,
          has_true && other.has_true,
          has_false && other.has_false,
          meet_all(numbers, other.numbers, budget),
          meet_all(strings, other.strings, budget),
          meet_all(arrays, other.arrays, budget),
          meet_all(objects, other.objects, budget)};
}

}  // namespace weir::grammar
