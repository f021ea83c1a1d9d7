// Arrays whose items all differ. No finite automaton can say that, so a term carries the items that
// have been read, and an item is its own strings less those.
#include <algorithm>

#include "grammar/grammar.h"

namespace weir::grammar {

Term Grammar::distinct(Distinct set) {
  sets_.push_back(std::move(set));
  Budget unused;
  return next_item(sets_.size() - 1, Term::nothing, 0, unused);
}

/// With its separator, and all that follows it in the set.
Term Grammar::next_item(std::uint32_t index, Term seen, std::uint32_t count, Budget& budget) {
  const Distinct& all = sets_[index];
  if (count >= all.length.max) return Term::nothing;
  const Term set = intern({{Kind::set, index, id(seen), count}});
  return sequence(count > 0 ? all.separator : Term::empty,
                  item_at(all.item(count), seen, Term::empty, set, budget));
}

Term Grammar::item_at(Term left, Term banned, Term text, Term set, Budget& budget) {
  if (!exceeds(left, banned, budget)) return Term::nothing;
  const Key place = node(set).key;
  const Distinct& all = sets_[place.a];
  const bool is_whole = may_end(left) && !may_end(banned);
  return intern({{Kind::item, id(left), id(banned), std::uint64_t{id(text)} << 32 | id(set)},
                 is_whole && place.c + 1 >= all.length.min,
                 is_whole ? first(left) | first(all.separator) : first(left)});
}

void Grammar::derive_item(const Key& key, Term rest, std::uint8_t byte, Budget& budget) {
  const Term left{key.a};
  const Term banned{key.b};
  const auto text = static_cast<Term>(key.c >> 32);
  const auto set = static_cast<Term>(key.c);
  const auto after = [&](Term term) { return derivative(term, byte, budget, remembers_); };
  const Term longer = remembers_ ? sequence(text, bytes(ByteSet().set(byte))) : Term::nothing;
  const Term same = sequence(item_at(after(left), after(banned), longer, set, budget), rest);
  if (same != Term::nothing) found_.push_back(same);

  const Key place = node(set).key;
  if (!may_end(left) || may_end(banned) || !first(sets_[place.a].separator)[byte]) return;
  const Term own = text == Term::nothing ? text : literal(spelling_of(text));
  derive(next_item(place.a, choice({Term{place.b}, own}), place.c + 1, budget), rest, byte, budget);
}

/// An item's text is a sequence that has grown at its end, a byte at a time.
std::string Grammar::spelling_of(Term text) const {
  std::string spelling;
  for (bool is_more = true; is_more; text = Term{node(text).key.a}) {
    const Key& key = node(text).key;
    is_more = key.kind == Kind::sequence;
    int byte = 0;
    while (!first(is_more ? Term{key.b} : text)[byte]) ++byte;
    spelling += static_cast<char>(byte);
  }
  std::ranges::reverse(spelling);
  return spelling;
}

/// Whether the first term holds a string that the second does not.
bool Grammar::exceeds(Term term, Term finite, Budget& budget) {
  std::vector<std::pair<Term, Term>> pending{{term, finite}};
  while (!pending.empty()) {
    const auto [ours, theirs] = pending.back();
    pending.pop_back();
    if (ours == Term::nothing) continue;
    if (theirs == Term::nothing || (may_end(ours) && !may_end(theirs))) return true;
    for (int byte = 0; byte < 256; ++byte) {
      const Term next =
          first(ours)[byte] ? derivative(ours, byte, budget, remembers_) : Term::nothing;
      if (next == Term::nothing) continue;
      if (!first(theirs)[byte]) return true;
      pending.emplace_back(next, derivative(theirs, byte, budget, remembers_));
    }
  }
  return false;
}

/// Each text that can go on is the start of a string of its own.
bool Grammar::holds(Term term, std::size_t count, Budget& budget) {
  std::deque<Term> open;
  if (term != Term::nothing) open.push_back(term);
  std::size_t whole = 0;
  for (; !open.empty() && whole + open.size() < count; open.pop_front()) {
    whole += may_end(open.front());
    for (int byte = 0; byte < 256; ++byte) {
      const Term next = derivative(open.front(), byte, budget, true);
      if (next != Term::nothing) open.push_back(next);
    }
  }
  return whole + open.size() >= count;
}

}  // namespace weir::grammar
