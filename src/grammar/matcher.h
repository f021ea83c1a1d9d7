#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/grammar.h"
#include "grammar/token_index.h"

namespace weir::grammar {

/// Runs a grammar as an automaton whose states, transitions and token masks are made when they are
/// first needed. It serves one thread.
///
/// A step that would take too long throws a Refusal, after which the matcher is of no more use.
class Matcher {
 public:
  /// Everything that is known of the text so far. Any number may be kept, and gone back to.
  enum class State : std::uint32_t { dead };

  Matcher(Grammar grammar, std::shared_ptr<const TokenIndex> tokens);

  /// Where a term of the grammar begins.
  State start(Term term);

  /// `dead` unless the bytes continue the text; from any other state it can be finished.
  State advance(State state, std::string_view bytes);

  /// Whether the text is whole.
  bool may_end(State state) const { return grammar_.may_end(term_of(state)); }

  /// The tokens that continue the text. The reference lasts until the next call.
  const TokenMask& mask(State state) { return *try_mask(state, SIZE_MAX); }

  /// Null if that takes more than `effort`, in nodes of the trie. What it learnt is kept.
  const TokenMask* try_mask(State state, std::size_t effort);

  bool has_outgrown(std::size_t cached_states = usual_states) const;

  /// Forgets what has been learnt, if that has outgrown `cached_states`. Returns the new name of
  /// `live`; every other state becomes invalid.
  State trim(State live, std::size_t cached_states = usual_states);

 private:
  static constexpr std::size_t usual_states = 16'384;
  static constexpr State unknown{unbounded};

  Term term_of(State state) const { return terms_[static_cast<std::size_t>(state)]; }
  static std::size_t slot(State state, std::uint8_t byte) {
    return static_cast<std::size_t>(state) * 256 + byte;
  }
  State step(State state, std::uint8_t byte, Budget& budget) {
    const State next = next_[slot(state, byte)];
    return next != unknown ? next : learn(state, byte, budget);
  }
  Term follow(Term term, std::string_view bytes);
  State learn(State state, std::uint8_t byte, Budget& budget);
  void forget();

  /// Adds the tokens of a trie that continue the text, but for those of up to `known` characters.
  /// False if it ran out of effort.
  bool walk(const std::vector<TokenIndex::Node>& trie, State state, std::uint32_t known,
            TokenMask& mask, Budget& budget, std::size_t& effort);

  Grammar grammar_;
  std::size_t grammar_size_;  ///< As it was given.
  std::shared_ptr<const TokenIndex> tokens_;
  std::vector<Term> terms_;  ///< By state.
  std::unordered_map<Term, State> states_;
  std::vector<State> next_;  ///< [state][byte].
  std::unordered_map<State, TokenMask> masks_;
  std::vector<State> path_;  ///< A walk's state at each depth,
  std::string token_;        ///< and its bytes.
};

}  // namespace weir::grammar
