#pragma once

#include <map>
#include <optional>

#include "grammar/grammar.h"

namespace weir::grammar {

/// Adds strings to a grammar. Shapes that differ only in their greatest length share one automaton,
/// so a format costs the same however many schemas use it.
class StringTerms {
 public:
  /// No string is written that is outside `within`.
  StringTerms(Grammar& grammar, Spelling spelling, std::optional<Dfa> within = {})
      : grammar_(grammar), spelling_(spelling), within_(std::move(within)) {}

  /// The shape's strings, without quotes. Only those of JSON can be `canonical`.
  Term term(StringShape shape, Budget& budget, bool canonical = false);

 private:
  Grammar& grammar_;
  Spelling spelling_;
  std::optional<Dfa> within_;
  std::map<std::pair<StringShape, bool>, Term> of_any_length_;
};

}  // namespace weir::grammar
