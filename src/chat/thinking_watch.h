#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/request.h"

namespace weir::chat {

/// Follows one reply's reasoning, and says when it has to be closed.
class ThinkingWatch {
 public:
  ThinkingWatch(std::optional<int> budget, bool ends_loops)
      : left_(budget), ends_loops_(ends_loops) {}

  void read(Token token, std::string_view bytes);

  std::optional<ReasoningClosed> verdict() const;

  /// The reasoning's last bytes, if they are part of a character.
  const std::string& open_character() const { return open_character_; }

 private:
  void look_for_loop(Token token);

  std::optional<int> left_;
  bool ends_loops_;
  bool loops_ = false;
  std::vector<Token> recent_;  ///< The newest first.
  std::vector<int>
      runs_;  ///< For each of those, how many tokens in a row equalled the one so far back.
  std::string open_character_;
};

}  // namespace weir::chat
