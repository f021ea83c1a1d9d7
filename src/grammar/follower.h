#pragma once

#include <memory>
#include <optional>
#include <string>

#include "grammar/matcher.h"

namespace weir::grammar {

/// One text's place in a grammar. All of the work is put off until a mask is wanted, so that the
/// caller can choose the thread that does it.
class Follower {
 public:
  Follower(std::shared_ptr<const Grammar> grammar, std::shared_ptr<const TokenIndex> tokens)
      : grammar_(std::move(grammar)), tokens_(std::move(tokens)) {}

  /// The text begins anew, at a term of the grammar.
  void start(Term term);
  bool has_started() const { return start_ || state_; }

  void advance(std::string_view bytes);

  /// Makes the mask if that takes no more than about a millisecond, and says whether it is made.
  bool try_mask();

  /// The tokens that continue the text. Throws ErrorKind::invalid_argument if it is too hard.
  const TokenMask& mask();

  /// After a mask is made: whether the text is whole.
  bool may_end() const { return matcher_->may_end(*state_); }

 private:
  void make_mask(std::size_t effort);

  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<const TokenIndex> tokens_;
  std::optional<Matcher> matcher_;  ///< It adds terms as it runs, so it has a copy of the grammar.
  std::optional<Matcher::State> state_;
  std::optional<Term> start_;  ///< This and the next are what the state has yet to take in.
  std::string unread_;
  const TokenMask* mask_ = nullptr;
  bool has_tried_ = false;
};

}  // namespace weir::grammar
