// The subset construction, extended to look-ahead: a thread carries the look-aheads that it has
// passed and that are not yet decided. Each of those is itself a set of threads, and reads along.
#include "grammar/pattern.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "grammar/pattern_syntax.h"

namespace weir::grammar {
namespace {

using Kind = Pattern::Kind;
using Id = std::uint32_t;

/// Thompson's automaton.
class Nfa {
 public:
  struct Node {
    Kind kind;  ///< A letter, a choice of `next` and `other`, or an assertion.
    Id next = 0;
    Id other = 0;  ///< A letter's index in sets(), or where a look-ahead starts.
  };
  static constexpr Id matched = 0;  ///< It reads anything, and stays.

  Nfa(const Pattern& pattern, Budget& budget) : budget_(budget) {
    const Id any = set_id(CharSet::all());
    add({Kind::letter, matched, any});
    start_ = add({Kind::choice, build(pattern, matched)});
    const Id skip = add({Kind::letter, start_, any});
    nodes_[start_].other = skip;
  }

  Id start() const { return start_; }
  const Node& operator[](Id id) const { return nodes_[id]; }
  const std::map<CharSet, Id>& sets() const { return sets_; }

 private:
  Id add(Node node) {
    if (nodes_.size() > 4 * max_states) refuse("its repeats are too long; use maxLength");
    nodes_.push_back(node);
    return nodes_.size() - 1;
  }

  Id set_id(const CharSet& letters) {
    return sets_.try_emplace(letters, sets_.size()).first->second;
  }

  /// Where to start in order to match `pattern` and then go on at `next`.
  Id build(const Pattern& pattern, Id next) {
    budget_.spend(1 + pattern.letters.ranges().size() / 16);
    const std::vector<Pattern>& parts = pattern.parts;
    switch (pattern.kind) {
      case Kind::letter: return add({Kind::letter, next, set_id(pattern.letters)});
      case Kind::start: return add({Kind::start, next});
      case Kind::ahead:
      case Kind::not_ahead: return add({pattern.kind, next, build(parts[0], matched)});
      case Kind::sequence:
        for (std::size_t i = parts.size(); i-- > 0;) next = build(parts[i], next);
        return next;
      case Kind::choice: {
        Id any = build(parts[0], next);
        for (std::size_t i = 1; i < parts.size(); ++i) {
          any = add({Kind::choice, any, build(parts[i], next)});
        }
        return any;
      }
      case Kind::repeat: break;
    }
    Id entry = next;
    if (pattern.max == unbounded) {
      entry = add({Kind::choice, next});
      const Id body = build(parts[0], entry);
      nodes_[entry].other = body;
    } else {
      for (Id i = pattern.min; i < pattern.max; ++i) {
        entry = add({Kind::choice, next, build(parts[0], entry)});
      }
    }
    for (Id i = 0; i < pattern.min; ++i) entry = build(parts[0], entry);
    return entry;
  }

  Budget& budget_;
  std::vector<Node> nodes_;
  std::map<CharSet, Id> sets_;
  Id start_ = 0;
};

/// A run of characters that no set of the pattern tells apart. Runs that belong to the same sets
/// share a `kind`.
struct Run {
  Range letters;
  Id kind;
};

class Determiniser {
 public:
  Determiniser(const Nfa& nfa, Budget& budget) : nfa_(nfa), budget_(budget) {
    split_alphabet();
    intern({});
    intern({{Nfa::matched}});
  }

  Dfa run() {
    return Dfa::explore(close({{nfa_.start()}}, true), budget_, [&](Id state, auto add) {
      for (const Run& run : runs_) {
        if (const Id next = step(state, run.kind); next != failed) add(run.letters, next);
      }
      return states_[state].accepts;
    });
  }

 private:
  static constexpr Id failed = 0;
  static constexpr Id succeeded = 1;

  /// A look-ahead: the state that it has reached, and whether it must succeed.
  using Pledge = std::pair<Id, bool>;
  struct Thread {
    Id node;
    std::vector<Pledge> pledges;                      ///< Sorted.
    auto operator<=>(const Thread&) const = default;  // NOLINT(modernize-use-nullptr)

    /// False if the pledge is already broken.
    bool pledge(Id state, bool wanted) {
      if (state == failed || state == succeeded) return (state == succeeded) == wanted;
      const Pledge added{state, wanted};
      const auto at = std::lower_bound(pledges.begin(), pledges.end(), added);
      if (at == pledges.end() || *at != added) pledges.insert(at, added);
      return true;
    }
  };
  struct State {
    const std::vector<Thread>* threads;  ///< Sorted, and each is at a letter.
    bool accepts;
  };

  void split_alphabet() {
    std::set<char32_t> cuts;
    for (const auto& [letters, id] : nfa_.sets()) {
      for (const auto [first, last] : letters.ranges()) cuts.insert({first, last + 1});
    }
    budget_.spend(cuts.size() * nfa_.sets().size());
    std::map<std::vector<bool>, Id> kinds;
    for (auto cut = cuts.begin(); *cut <= last_char; ++cut) {
      std::vector<bool> inside(nfa_.sets().size());
      for (const auto& [letters, id] : nfa_.sets()) inside[id] = letters.contains(*cut);
      if (!inside[nfa_[Nfa::matched].other]) continue;  // The surrogates.
      const auto [entry, added] = kinds.try_emplace(inside, kinds.size());
      if (added) inside_.push_back(std::move(inside));
      runs_.push_back({{*cut, *std::next(cut) - 1}, entry->second});
    }
  }

  Id intern(std::vector<Thread> threads) {
    const auto [entry, added] = ids_.try_emplace(std::move(threads), states_.size());
    if (added) {
      const auto kept = [&](const Pledge& p) { return states_[p.first].accepts == p.second; };
      const auto done = [&](const Thread& thread) {
        return thread.node == Nfa::matched && std::ranges::all_of(thread.pledges, kept);
      };
      states_.push_back({&entry->first, std::ranges::any_of(entry->first, done)});
    }
    return entry->second;
  }

  /// The state of these threads, once each has moved on to the letters that it may read next.
  Id close(std::vector<Thread> pending, bool at_start) {
    std::set<Thread> seen;
    while (!pending.empty()) {
      Thread thread = std::move(pending.back());
      pending.pop_back();
      budget_.spend(2 + thread.pledges.size());
      if (thread.node == Nfa::matched && thread.pledges.empty()) return succeeded;
      const Nfa::Node& node = nfa_[thread.node];
      if (!seen.insert(thread).second || node.kind == Kind::letter) continue;
      if (node.kind == Kind::choice) {
        pending.push_back({node.other, thread.pledges});
      } else if (node.kind == Kind::start) {
        if (!at_start) continue;
      } else if (!thread.pledge(close({{node.other}}, at_start), node.kind == Kind::ahead)) {
        continue;
      }
      thread.node = node.next;
      pending.push_back(std::move(thread));
    }
    std::erase_if(seen, [&](const Thread& t) { return nfa_[t.node].kind != Kind::letter; });
    return intern({seen.begin(), seen.end()});
  }

  Id step(Id state, Id kind) {
    const std::uint64_t key = std::uint64_t{state} << 32 | kind;
    if (const auto known = steps_.find(key); known != steps_.end()) return known->second;
    budget_.spend(1 + states_[state].threads->size() / 8);
    std::vector<Thread> moved;
    for (const Thread& thread : *states_[state].threads) {
      const Nfa::Node& node = nfa_[thread.node];
      if (!inside_[kind][node.other]) continue;
      budget_.spend(thread.pledges.size());
      Thread next{node.next};
      const auto holds = [&](const Pledge& p) {
        return next.pledge(step(p.first, kind), p.second);
      };
      if (std::ranges::all_of(thread.pledges, holds)) moved.push_back(std::move(next));
    }
    return steps_[key] = close(std::move(moved), false);
  }

  const Nfa& nfa_;
  Budget& budget_;
  std::vector<Run> runs_;
  std::vector<std::vector<bool>> inside_;  ///< [kind of run][set].
  std::map<std::vector<Thread>, Id> ids_;
  std::vector<State> states_;
  std::unordered_map<std::uint64_t, Id> steps_;
};

/// The parts of a pattern that has no alternatives, or null.
std::vector<Pattern>* sequence_of(Pattern& pattern) {
  return pattern.parts.size() == 1 ? &pattern.parts[0].parts : nullptr;
}

bool repeats_letter(const Pattern& part) {
  return part.kind == Kind::repeat && part.parts[0].kind == Kind::letter;
}

}  // namespace

std::vector<StringShape> compile_bounded_pattern(std::string_view source, Budget& budget) {
  Pattern pattern = parse_pattern(source, budget);
  auto* const whole = sequence_of(pattern);
  if (!whole || whole->size() < 2 || (*whole)[0].kind != Kind::start ||
      (*whole)[1].kind != Kind::ahead)
    return {};
  auto* const ahead = sequence_of((*whole)[1].parts[0]);
  if (!ahead || ahead->size() < 2 || ahead->size() > 3) return {};
  Pattern& run = ahead->front();
  Pattern& tail = (*ahead)[ahead->size() - 2];
  const bool has_tail = &tail != &run;
  const bool ends =
      ahead->back().kind == Kind::not_ahead && ahead->back().parts[0].letters == CharSet::all();
  if (!ends || !repeats_letter(run) || run.max == unbounded ||
      (has_tail && !(repeats_letter(tail) && tail.min == 0 && tail.max == 1))) {
    return {};
  }
  const Extent length{std::exchange(run.min, 0), std::exchange(run.max, unbounded)};
  std::vector<StringShape> shapes;
  for (std::uint32_t extra = 0; extra <= has_tail; ++extra) {
    if (has_tail) tail.min = tail.max = extra;
    const Nfa nfa(pattern, budget);
    shapes.push_back({std::make_shared<Dfa>(Determiniser(nfa, budget).run()),
                      {length.min + extra, length.max + extra}});
  }
  return shapes;
}

Dfa compile_pattern(std::string_view source, Budget& budget) {
  const Nfa nfa(parse_pattern(source, budget), budget);
  return Determiniser(nfa, budget).run();
}

}  // namespace weir::grammar
