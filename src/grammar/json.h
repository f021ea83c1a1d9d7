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
/// space or one indented new line.
class JsonTerms {
 public:
  JsonTerms(Grammar& grammar, std::string_view schema, JsonOptions options, Budget& budget);

  Term document();  ///< The schema's values. It throws if there is none.
  Term objects();   ///< Only those that are objects. It throws if there is none.

  // The parts, for notations that embed JSON.

  const Values::Value& value(Values::Id id) const { return values_.all()[id]; }
  Term term(Values::Id id) const { return rules_[id]; }  ///< `nothing` if no such value exists.
  Term all_but_strings(Values::Id id);

 private:
  Term scalars(const Shape& shape, bool with_strings);
  Term containers(const Values::Value& value);
  bool has_container(const Values::Value& value);
  Term string(const StringShape& shape);
  Term array(const Values::Array& array);
  Term object(const Values::Object& object);
  Term bracketed(std::string_view open, Term items, bool may_be_empty, std::string_view close);

  Grammar& grammar_;
  JsonOptions options_;
  Budget& budget_;
  Schema schema_;
  Values values_;
  Term space_;
  Term comma_;
  Term colon_;
  std::vector<Term> rules_;  ///< By kind of value.
  std::map<NumberShape, Term> numbers_;
  StringTerms own_strings_;
};

}  // namespace weir::grammar
