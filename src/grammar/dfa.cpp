#include "grammar/dfa.h"

#include <algorithm>

namespace weir::grammar {
namespace {

const std::vector<Range>& every_range() {
  static const CharSet all = CharSet::all();
  return all.ranges();
}

}  // namespace

Dfa::Dfa(std::vector<State> states) : states_(std::move(states)) {
  const std::vector<std::uint32_t> distance = distances();
  const auto dead = [&](std::size_t state) { return distance[state] == unbounded; };
  std::vector<std::uint32_t> ids(states_.size());
  std::vector<State> live;
  for (std::size_t state = 0; state < states_.size() && !dead(0); ++state) {
    ids[state] = live.size();
    if (!dead(state)) live.push_back(std::move(states_[state]));
  }
  for (State& state : live) {
    std::erase_if(state.edges, [&](const Edge& edge) { return dead(edge.target); });
    for (Edge& edge : state.edges) edge.target = ids[edge.target];
  }
  states_ = std::move(live);
}

Dfa Dfa::anything() {
  State state{.accepts = true};
  for (const Range& range : every_range()) state.edges.push_back({range, 0});
  return Dfa({state});
}

Dfa Dfa::of_strings(std::span<const std::string> strings, Budget& budget) {
  std::vector<std::string_view> sorted(strings.begin(), strings.end());
  std::sort(sorted.begin(), sorted.end());  // UTF-8 sorts as its characters do.
  std::vector<State> trie(1);
  for (const std::string_view text : sorted) {
    budget.spend(1 + text.size());
    std::uint32_t state = 0;
    for (const char32_t letter : code_points(text)) {
      if (trie[state].edges.empty() || trie[state].edges.back().letters.first != letter) {
        trie[state].edges.push_back({{letter, letter}, static_cast<std::uint32_t>(trie.size())});
        trie.emplace_back();
      }
      state = trie[state].edges.back().target;
    }
    trie[state].accepts = true;
  }
  return Dfa(std::move(trie));
}

Dfa Dfa::of_lengths(std::uint32_t min, std::uint32_t max, Budget& budget) {
  return explore(std::uint32_t{0}, budget, [&](std::uint32_t length, auto add) {
    if (length < max) {
      const bool settled = max == unbounded && length >= min;
      for (const Range& range : every_range()) add(range, settled ? length : length + 1);
    }
    return length >= min;
  });
}

bool Dfa::matches(std::string_view text) const {
  if (empty()) return false;
  const State* state = states_.data();
  for (const char32_t letter : code_points(text)) {
    const auto edge = std::partition_point(state->edges.begin(), state->edges.end(),
                                           [&](const Edge& e) { return e.letters.last < letter; });
    if (edge == state->edges.end() || edge->letters.first > letter) return false;
    state = &states_[edge->target];
  }
  return state->accepts;
}

Dfa Dfa::intersect(const Dfa& other, Budget& budget) const {
  if (empty() || other.empty()) return {};
  using Pair = std::pair<std::uint32_t, std::uint32_t>;
  return explore(Pair{0, 0}, budget, [&](Pair pair, auto add) {
    const State& ours = states_[pair.first];
    const State& theirs = other.states_[pair.second];
    budget.spend((ours.edges.size() + theirs.edges.size()) / 16);
    auto a = ours.edges.begin();
    auto b = theirs.edges.begin();
    while (a != ours.edges.end() && b != theirs.edges.end()) {
      const Range common{std::max(a->letters.first, b->letters.first),
                         std::min(a->letters.last, b->letters.last)};
      if (common.first <= common.last) add(common, Pair{a->target, b->target});
      ++(a->letters.last < b->letters.last ? a : b);
    }
    return ours.accepts && theirs.accepts;
  });
}

Dfa Dfa::complement(Budget& budget) const {
  constexpr std::uint32_t elsewhere = unbounded;
  const State outside;
  return explore(empty() ? elsewhere : 0, budget, [&](std::uint32_t id, auto add) {
    const State& state = id == elsewhere ? outside : states_[id];
    auto edge = state.edges.begin();
    for (auto [next, last] : every_range()) {
      for (; edge != state.edges.end() && edge->letters.last <= last; ++edge) {
        if (edge->letters.first > next) add({next, edge->letters.first - 1}, elsewhere);
        add(edge->letters, edge->target);
        next = edge->letters.last + 1;
      }
      if (next <= last) add({next, last}, elsewhere);
    }
    return !state.accepts;
  });
}

std::vector<std::uint32_t> Dfa::distances() const {
  std::vector<std::vector<std::uint32_t>> sources(states_.size());
  std::vector<std::uint32_t> distance(states_.size(), unbounded);
  std::vector<std::uint32_t> queue;
  for (std::uint32_t state = 0; state < states_.size(); ++state) {
    for (const Edge& edge : states_[state].edges) sources[edge.target].push_back(state);
    if (states_[state].accepts) {
      distance[state] = 0;
      queue.push_back(state);
    }
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const std::uint32_t source : sources[queue[next]]) {
      if (distance[source] != unbounded) continue;
      distance[source] = distance[queue[next]] + 1;
      queue.push_back(source);
    }
  }
  return distance;
}

}  // namespace weir::grammar
