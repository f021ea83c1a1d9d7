#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/limits.h"

namespace weir::grammar {

/// A set of strings, as a deterministic automaton over characters. It starts in state 0, and every
/// state leads to one that accepts; so the empty set has no states.
class Dfa {
 public:
  struct Edge {
    Range letters;  ///< No surrogate.
    std::uint32_t target;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  ///< Ascending and disjoint.
  };

  Dfa() = default;

  static Dfa anything();
  static Dfa of_strings(std::span<const std::string> strings, Budget& budget);
  static Dfa of_lengths(std::uint32_t min, std::uint32_t max, Budget& budget);

  /// The automaton whose states are the keys that can be reached from `start`.
  /// `visit(key, add)` calls `add(range, next key)` in ascending order, and says if `key` accepts.
  template <class Key, class Visit>
  static Dfa explore(const Key& start, Budget& budget, Visit visit);

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  bool matches(std::string_view text) const;

  Dfa intersect(const Dfa& other, Budget& budget) const;
  Dfa complement(Budget& budget) const;
  Dfa minus(const Dfa& other, Budget& budget) const {
    return intersect(other.complement(budget), budget);
  }

  /// For each state, the fewest characters that take it to acceptance.
  std::vector<std::uint32_t> distances() const;

 private:
  explicit Dfa(std::vector<State> states);  ///< Drops the states that lead nowhere.

  std::vector<State> states_;
};

template <class Key, class Visit>
Dfa Dfa::explore(const Key& start, Budget& budget, Visit visit) {
  std::map<Key, std::uint32_t> ids{{start, 0}};
  std::vector<Key> keys{start};
  std::vector<State> states;
  while (states.size() < keys.size()) {
    if (keys.size() > max_states) refuse("it needs an automaton of over ", max_states, " states");
    State state;
    const Key key = keys[states.size()];
    state.accepts = visit(key, [&](Range letters, const Key& next) {
      budget.spend(1);
      const auto [entry, added] = ids.try_emplace(next, keys.size());
      if (added) keys.push_back(next);
      Edge* previous = state.edges.empty() ? nullptr : &state.edges.back();
      if (previous && previous->target == entry->second &&
          previous->letters.last + 1 == letters.first) {
        previous->letters.last = letters.last;
      } else {
        state.edges.push_back({letters, entry->second});
      }
    });
    budget.spend(4);
    states.push_back(std::move(state));
  }
  return Dfa(std::move(states));
}

}  // namespace weir::grammar
