#include "grammar/matcher.h"

namespace weir::grammar {
namespace {

constexpr std::size_t max_masks = 256;
constexpr std::size_t max_learnt_terms = 1 << 18;
constexpr std::size_t step_budget = 4'000'000;
constexpr std::size_t state_cost = 64;  // So one step can take 64 MiB of transitions at most.
constexpr std::size_t step_effort =
    16;  // The trie's nodes that take as long as a step of a budget.

}  // namespace

Matcher::Matcher(Grammar grammar, std::shared_ptr<const TokenIndex> tokens)
    : grammar_(std::move(grammar)),
      grammar_size_(grammar_.size()),
      tokens_(std::move(tokens)),
      path_(tokens_->depth() + 1),
      token_(path_.size(), '\0') {
  forget();
}

void Matcher::forget() {
  terms_.clear();
  states_.clear();
  next_.clear();
  masks_.clear();
  start(Term::nothing);
}

Matcher::State Matcher::start(Term term) {
  const auto [entry, added] = states_.try_emplace(term, static_cast<State>(terms_.size()));
  if (added) {
    terms_.push_back(term);
    next_.resize(next_.size() + 256, unknown);
  }
  return entry->second;
}

Matcher::State Matcher::learn(State state, std::uint8_t byte, Budget& budget) {
  State next = State::dead;
  if (grammar_.first(term_of(state))[byte]) {
    const std::size_t known = terms_.size();
    next = start(grammar_.derivative(term_of(state), byte, budget));
    budget.spend((terms_.size() - known) * state_cost);
  }
  return next_[slot(state, byte)] = next;
}

/// Unlike a transition, this lets a set remember its items.
Term Matcher::follow(Term term, std::string_view bytes) {
  for (const std::uint8_t byte : bytes) {
    Budget budget(step_budget);
    term = grammar_.derivative(term, byte, budget, true);
  }
  return term;
}

Matcher::State Matcher::advance(State state, std::string_view bytes) {
  if (grammar_.has_sets()) return start(follow(term_of(state), bytes));
  for (const std::uint8_t byte : bytes) {
    Budget budget(step_budget);
    state = step(state, byte, budget);
  }
  return state;
}

bool Matcher::walk(const std::vector<TokenIndex::Node>& trie, State state, std::uint32_t known,
                   TokenMask& mask, Budget& budget, std::size_t& effort) {
  path_[0] = state;
  for (std::size_t i = 0; i < trie.size();) {
    if (effort-- <= step_effort * budget.spent()) return false;
    const TokenIndex::Node& node = trie[i];
    const State next =
        node.longest <= known ? State::dead : step(path_[node.depth], node.byte, budget);
    if (next == State::dead) {
      i = node.past;
      continue;
    }
    token_[node.depth] = static_cast<char>(node.byte);
    if (node.token >= 0) {
      // Only after a comma can it matter what the item before was.
      const std::string_view bytes(token_.data(), node.depth + 1);
      const bool is_sure = !grammar_.has_sets() || bytes.find(',') == bytes.npos;
      if (is_sure || follow(term_of(state), bytes) != Term::nothing) allow(mask, node.token);
    }
    path_[node.depth + 1] = next;
    ++i;
  }
  return true;
}

const TokenMask* Matcher::try_mask(State state, std::size_t effort) {
  if (const auto known = masks_.find(state); known != masks_.end()) return &known->second;
  constexpr std::uint32_t horizon = TokenIndex::horizon;
  Budget budget(step_budget);
  TokenMask allowed(tokens_->words());
  for (const TokenIndex::Slice& slice : tokens_->slices()) {
    Grammar::Runs runs;
    if (!slice.up_to.empty()) {
      runs = grammar_.runs(term_of(state), slice.letters, slice.leads, horizon);
    }
    const bool all = runs.sure > 0 && runs.sure >= slice.longest;
    const std::uint32_t known = all ? horizon + 1 : std::min(runs.sure, horizon);
    if (known > 0) {
      const TokenMask& sure = slice.up_to[known];
      for (std::size_t word = 0; word < allowed.size(); ++word) allowed[word] |= sure[word];
    }
    if (all || (runs.exact && runs.sure == known)) continue;
    if (!walk(slice.trie, state, known, allowed, budget, effort)) return nullptr;
  }
  if (masks_.size() == max_masks) masks_.clear();
  return &(masks_[state] = std::move(allowed));
}

bool Matcher::has_outgrown(std::size_t cached_states) const {
  return terms_.size() > cached_states || grammar_.size() > grammar_size_ + max_learnt_terms;
}

Matcher::State Matcher::trim(State live, std::size_t cached_states) {
  if (!has_outgrown(cached_states)) return live;
  const Term term = grammar_.collect(grammar_size_, term_of(live));
  forget();
  return start(term);
}

}  // namespace weir::grammar
