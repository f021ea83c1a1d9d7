#include "grammar/follower.h"

#include <utility>

namespace weir::grammar {

void Follower::start(Term term) {
  start_ = term;
  unread_.clear();
  advance("");
}

void Follower::advance(std::string_view bytes) {
  unread_ += bytes;
  mask_ = nullptr;
  has_tried_ = false;
}

bool Follower::try_mask() {
  constexpr std::size_t brief = 1 << 18;
  if (!mask_ && !std::exchange(has_tried_, true) && matcher_ && !matcher_->has_outgrown()) {
    make_mask(brief);
  }
  return mask_ != nullptr;
}

const TokenMask& Follower::mask() {
  if (!matcher_) matcher_.emplace(*grammar_, tokens_);
  if (!mask_) make_mask(SIZE_MAX);
  return *mask_;
}

void Follower::make_mask(std::size_t effort) try {
  if (start_) state_ = matcher_->start(*std::exchange(start_, std::nullopt));
  state_ = matcher_->advance(*state_, std::exchange(unread_, {}));
  if (effort == SIZE_MAX) state_ = matcher_->trim(*state_);
  mask_ = matcher_->try_mask(*state_, effort);
} catch (const Refusal& reason) {
  fail(ErrorKind::invalid_argument, "the schema could not be followed: ", reason.what());
}

}  // namespace weir::grammar
