// Sets of JSON values, in a form that is closed under union and intersection.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "grammar/dfa.h"
#include "grammar/numbers.h"

namespace weir::grammar {

/// That a value satisfies, or fails, one of the subschemas of a document.
struct Demand {
  std::uint32_t schema;
  bool negated = false;
  auto operator<=>(const Demand&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Subschema 0 is `true`.
inline constexpr Demand impossible{0, true};

/// All of these at once; sorted. A shape names its children's shapes in this way and leaves them
/// unread, so recursive schemas intersect like any others.
using Demands = std::vector<Demand>;

Demands operator+(const Demands& a, const Demands& b);

/// A range of lengths or of counts.
struct Extent {
  std::uint32_t min = 0;
  std::uint32_t max = unbounded;
  auto operator<=>(const Extent&) const = default;  // NOLINT(modernize-use-nullptr)

  bool empty() const { return min > max; }
  Extent operator&(Extent other) const {
    return {std::max(min, other.min), std::min(max, other.max)};
  }
};

struct StringShape {
  std::shared_ptr<const Dfa> texts;  ///< Null for any.
  Extent length;
  /// Apart from `texts`, because a format's automaton leaves out valid strings, and so cannot prove
  /// that two shapes have none in common.
  std::vector<const Dfa*> formats;
  auto operator<=>(const StringShape&) const = default;  // NOLINT(modernize-use-nullptr)

  /// `texts` and `formats` together.
  Dfa automaton(Budget& budget) const;
};

struct ArrayShape {
  /// So many of the items meet a demand.
  struct Contains {
    Demands meeting;
    Demands failing;
    Extent count;
    bool operator==(const Contains&) const = default;
  };

  std::vector<Demands> prefix;
  Demands rest;
  Extent length;
  bool unique = false;
  std::optional<Contains> contains;
  std::uint32_t evaluated = 0;  ///< The first items, which `unevaluatedItems` leaves alone.

  const Demands& item(std::size_t index) const {
    return index < prefix.size() ? prefix[index] : rest;
  }
};

struct Property {
  std::string name;
  Demands value;
  bool required = false;
};

/// What is demanded of the value of every property whose name is of a kind.
struct NameRule {
  std::shared_ptr<const Dfa> names;  ///< Null for any.
  std::vector<std::string> except;   ///< Sorted.
  Demand value;

  bool covers(const std::string& name) const;
};

/// The properties that `unevaluatedProperties` leaves alone.
struct Evaluated {
  bool all = false;
  std::vector<std::string> names;
  std::vector<std::shared_ptr<const Dfa>> patterns;

  bool empty() const { return !all && names.empty() && patterns.empty(); }
};

struct ObjectShape {
  std::vector<Property> properties;  ///< In the schema's order.
  std::vector<std::shared_ptr<const NameRule>> rules;
  Extent size;
  bool lists_properties = false;  ///< The schema has `properties`.
  bool invites_others = false;    ///< It speaks of other properties too.
  Evaluated evaluated;
};

/// The union of all its parts. As constructed, it holds no value.
struct Shape {
  bool has_null = false;
  bool has_true = false;
  bool has_false = false;
  std::vector<NumberShape> numbers;
  std::vector<StringShape> strings;
  std::vector<ArrayShape> arrays;
  std::vector<ObjectShape> objects;

  static Shape anything() { return {true, true, true, {{}}, {{}}, {{}}, {{}}}; }

  /// Makes this the union of itself and `other`.
  void add(const Shape& other, Budget& budget);

  Shape intersect(const Shape& other, Budget& budget) const;
};

}  // namespace weir::grammar
