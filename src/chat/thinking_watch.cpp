#include "chat/thinking_watch.h"

#include <algorithm>

#include "base/utf8.h"

namespace weir::chat {
namespace {

// A loop is a passage of up to `longest_period` tokens that comes back, token for token, three more
// times and for `shortest_run` tokens. A table or a row of zeros stays below that.
constexpr int longest_period = 1024;
constexpr int shortest_run = 512;
constexpr int repeats = 3;

}  // namespace

void ThinkingWatch::read(Token token, std::string_view bytes) {
  if (left_) --*left_;
  if (ends_loops_) look_for_loop(token);
  std::string_view rest = open_character_ += bytes;
  while (!rest.empty() && !is_cut_short(rest)) rest.remove_prefix(first_character(rest).size);
  open_character_ = std::string(rest);
}

void ThinkingWatch::look_for_loop(Token token) {
  for (int back = 0; back < std::ssize(recent_); ++back) {
    runs_[back] = recent_[back] == token ? runs_[back] + 1 : 0;
    loops_ |= runs_[back] >= std::max(shortest_run, repeats * (back + 1));
  }
  if (std::ssize(recent_) == longest_period) recent_.pop_back();
  recent_.insert(recent_.begin(), token);
  runs_.resize(recent_.size());
}

std::optional<ReasoningClosed> ThinkingWatch::verdict() const {
  if (left_ && *left_ <= 0) return ReasoningClosed::budget;
  return loops_ ? std::optional(ReasoningClosed::loop) : std::nullopt;
}

}  // namespace weir::chat
