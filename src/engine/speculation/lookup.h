#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "engine/speculation/drafter.h"
#include "engine/speculation/tally.h"

namespace weir::engine {

/// Tokens, with every position indexed by the few tokens before it.
class Corpus {
 public:
  /// A place whose preceding tokens are the last ones of some context.
  struct Echo {
    std::span<const Token> rest;  ///< What followed there, to the corpus's end.
    int length = 0;               ///< How many agree, up to `longest`. 0 if there is no such place.
  };
  static constexpr int longest = 32;

  std::span<const Token> tokens() const { return tokens_; }
  void append(Token token);

  /// The longest echo, and of equals the latest. It lasts until the next `append`.
  Echo find(std::span<const Token> context) const;

 private:
  // Only the latest few places of each hash are tried, so the longer runs have chains of their own.
  static constexpr std::array orders = {12, 4, 2};

  struct Chains {
    std::vector<std::int32_t> latest;   ///< By hash. 0 ends a chain.
    std::vector<std::int32_t> earlier;  ///< By position.
  };

  void index(int position);

  std::vector<Token> tokens_;
  std::array<Chains, orders.size()> chains_;
};

/// Drafts what followed the same tokens before: in the sequence itself, or in an earlier reply with
/// the same salt. Every guess is judged by the token that comes, verified or not.
class Lookup final : public Drafter {
 public:
  /// Keeps up to about this many tokens of earlier replies.
  explicit Lookup(int reply_tokens) : reply_tokens_(reply_tokens) {}

  Offer offer(const Sequence& sequence, int max) override;
  void propose(std::span<Proposal> proposals) override;
  void release(const Sequence& sequence) override;

 private:
  using Tallies = std::array<Tally, 7>;  ///< By the length of the echo.
  using Replies = std::map<std::string, Corpus>;

  struct State {
    Corpus context;
    Tallies tallies;
    int length = 0;  ///< Of the echo that `guess` comes from.
    std::vector<Token> guess;
  };

  void guess(State& state, const std::string& salt, int max) const;

  const int reply_tokens_;
  std::unordered_map<const Sequence*, State> states_;
  Tallies tallies_;
  std::array<Replies, 2> replies_;  ///< When the newer half is full, the older goes.
  int newer_tokens_ = 0;
};

}  // namespace weir::engine
