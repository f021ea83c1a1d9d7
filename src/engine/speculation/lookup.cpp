#include "engine/speculation/lookup.h"

#include <algorithm>
#include <utility>

#include "base/math.h"

namespace weir::engine {
namespace {

constexpr int max_tried = 16;
constexpr Token boundary = -1;   // Ends each of the earlier replies.
constexpr int corpus_cost = 64;  // What an empty corpus takes, in tokens' worth of memory.

/// The shortest echo of each kind, and how often its next token is right until there is evidence.
constexpr std::array min_lengths = {2, 3, 4, 6, 9, 16, Corpus::longest};
constexpr std::array first_chances = {0.25F, 0.4F, 0.55F, 0.7F, 0.8F, 0.9F, 0.95F};

std::size_t kind_of(int length) {
  return std::ranges::upper_bound(min_lengths, length) - min_lengths.begin() - 1;
}

std::uint64_t hash_of(std::span<const Token> tokens) {
  std::uint64_t hash = 0;
  for (const Token token : tokens) hash = hash * 0x9E3779B97F4A7C15 + token;
  return math::mix(hash);
}

}  // namespace

void Corpus::append(Token token) {
  tokens_.push_back(token);
  const int size = static_cast<int>(tokens_.size());
  if (size <= std::ssize(chains_[0].latest)) return index(size - 1);
  for (Chains& chains : chains_) {
    chains.latest.assign(std::max<std::size_t>(16, 4 * chains.latest.size()), 0);
    chains.earlier.clear();
  }
  for (int position = 0; position < size; ++position) index(position);
}

void Corpus::index(int position) {
  for (std::size_t i = 0; i < orders.size(); ++i) {
    auto& [latest, earlier] = chains_[i];
    earlier.push_back(0);
    if (position < orders[i] || tokens_[position] == boundary) continue;
    const std::uint64_t hash = hash_of(tokens().first(position).last(orders[i]));
    earlier.back() = std::exchange(latest[hash & (latest.size() - 1)], position);
  }
}

Corpus::Echo Corpus::find(std::span<const Token> context) const {
  const int size = static_cast<int>(context.size());
  for (std::size_t i = 0; i < orders.size() && !tokens_.empty(); ++i) {
    if (size < orders[i]) continue;
    const auto& [latest, earlier] = chains_[i];
    Echo best;
    int at = latest[hash_of(context.last(orders[i])) & (latest.size() - 1)];
    for (int tried = 0; at > 0 && tried < max_tried; at = earlier[at], ++tried) {
      const int max = std::min({longest, size, at});
      int length = 0;
      while (length < max && tokens_[at - 1 - length] == context[size - 1 - length]) ++length;
      if (length > best.length) best = {tokens().subspan(at), length};
    }
    if (best.length >= orders[i]) return best;
  }
  return {};
}

Offer Lookup::offer(const Sequence& sequence, int max) {
  State& state = states_[&sequence];
  const std::size_t seen = state.context.tokens().size();
  const auto fresh = sequence.tokens().subspan(seen);
  for (std::size_t i = 0; i < fresh.size(); ++i) {
    if (!state.guess.empty()) {
      const std::size_t kind = kind_of(state.length);
      state.tallies[kind].add(state.guess[0] == fresh[i], Tally::request_window);
      tallies_[kind].add(state.guess[0] == fresh[i], Tally::engine_window);
    }
    state.context.append(fresh[i]);
    if (seen > 0 && i + 1 < fresh.size()) guess(state, sequence.job().salt, 1);
  }
  guess(state, sequence.job().salt, std::max(max, 1));

  // Each draft that is right makes the echo longer, and the next one likelier.
  Offer offer;
  float chance = 1;
  for (int i = 0; i < std::min<int>(max, std::ssize(state.guess)); ++i) {
    const std::size_t kind = kind_of(state.length + i);
    chance *= state.tallies[kind].chance(tallies_[kind].chance(first_chances[kind]));
    offer.chances.push_back(chance);
  }
  return offer;
}

void Lookup::guess(State& state, const std::string& salt, int max) const {
  const auto context = state.context.tokens();
  Corpus::Echo echo = state.context.find(context);
  for (const Replies& replies : replies_) {
    const auto own = replies.find(salt);
    if (own == replies.end()) continue;
    if (const Corpus::Echo other = own->second.find(context); other.length > echo.length) {
      echo = other;
    }
  }
  state.length = echo.length;
  state.guess.clear();
  // A match that reaches the end of the context is a loop, so the guess goes round it again.
  for (int i = 0; echo.length > 0 && i < max && echo.rest[i % echo.rest.size()] != boundary; ++i) {
    state.guess.push_back(echo.rest[i % echo.rest.size()]);
  }
}

void Lookup::propose(std::span<Proposal> proposals) {
  for (Proposal& proposal : proposals) {
    const std::vector<Token>& guess = states_.at(proposal.sequence).guess;
    proposal.drafts.assign(guess.begin(), guess.begin() + proposal.count);
  }
}

void Lookup::release(const Sequence& sequence) {
  states_.erase(&sequence);
  const auto reply = sequence.tokens().last(std::min(sequence.replied(), reply_tokens_ / 2));
  if (!sequence.done() || sequence.failed() || std::ssize(reply) <= min_lengths[0]) return;
  const std::string& salt = sequence.job().salt;
  const int cost = static_cast<int>(reply.size() + salt.size()) + corpus_cost;
  if (newer_tokens_ + cost > reply_tokens_ / 2) {
    replies_[1] = std::exchange(replies_[0], {});
    newer_tokens_ = 0;
  }
  newer_tokens_ += cost;
  Corpus& corpus = replies_[0][salt];
  for (const Token token : reply) corpus.append(token);
  corpus.append(boundary);
}

}  // namespace weir::engine
