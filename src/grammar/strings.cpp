#include "grammar/strings.h"

#include <utility>

namespace weir::grammar {

Term StringTerms::term(StringShape shape, Budget& budget, bool canonical) {
  const std::uint32_t longest = std::exchange(shape.length.max, unbounded);
  auto known = of_any_length_.find({shape, canonical});
  if (known == of_any_length_.end()) {
    Dfa texts = shape.automaton(budget);
    if (within_) texts = texts.intersect(*within_, budget);
    const Term term = grammar_.text(std::move(texts), shape.length,
                                    canonical ? Spelling::canonical : spelling_, budget);
    known = of_any_length_.emplace(std::pair{std::move(shape), canonical}, term).first;
  }
  return grammar_.shortened(known->second, longest);
}

}  // namespace weir::grammar
