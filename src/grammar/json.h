#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"
#include "grammar/schema.h"
#include "grammar/strings.h"
#include "grammar/values.h"

namespace weir::grammar {

inline constexpr std::string_view any_object = R"({"type": "object"})";

/// One string, in quotes, with no escape that it does not need.
Term json_literal(Grammar& grammar, std::string_view text);

struct JsonOptions {
  bool lenient = false;            ///< Pass over a keyword that cannot be enforced.
  bool any_order = false;          ///< Of properties. Otherwise they come as the schema lists them.
  StringTerms* strings = nullptr;  ///< If set, it makes the strings, in JSON's spelling.
};

/// Adds to a grammar the JSON texts that a schema accepts. Everything here throws
/// ErrorKind::invalid_argument for a schema that cannot be enforced, naming the place.
///
/// White space is one optional space after a colon; and after a comma, or inside a bracket, one
/// space or one indented new line. Within an item of a set it is one space after a colon or a
/// comma.
class JsonTerms {
 public:
  JsonTerms(Grammar& grammar, std::string_view schema, JsonOptions options, Budget& budget);

  Term document();  ///< The schema's values. It throws if there is none.
  Term objects();   ///< Only those that are objects. It throws if there is none.

  /// The paths of the keywords that were passed over.
  const std::set<std::string>& waived() const { return schema_.waived(); }

  // The parts, for notations that embed JSON.

  const Values::Value& value(Values::Id id) const { return values_.all()[id]; }
  Term term(Values::Id id) const { return rules_[id]; }  ///< `nothing` if no such value exists.
  Term all_but_strings(Values::Id id);

 private:
  struct Spacing {
    Term inside;  ///< A bracket.
    Term comma;
    Term colon;
  };

  Term scalars(const Values::Value& value, bool with_strings);
  Term containers(const Values::Value& value);
  bool has_container(const Values::Value& value);
  Term number(const NumberShape& shape, bool canonical);
  Term string(const StringShape& shape, bool canonical);
  Term items(const Values::Array& array, Term comma);
  Term set(const Values::Array& array, Term comma);
  void check_set(const Values::Array& array);
  Term object(const Values::Object& object, bool canonical);
  Term bracketed(std::string_view brackets, Term items, bool may_be_empty, bool canonical);

  Grammar& grammar_;
  JsonOptions options_;
  Budget& budget_;
  Schema schema_;
  Values values_;
  Spacing free_;
  Spacing canonical_;
  std::vector<Term> rules_;  ///< By kind of value.
  std::map<std::pair<NumberShape, bool>, Term> numbers_;
  StringTerms own_strings_;
};

}  // namespace weir::grammar
