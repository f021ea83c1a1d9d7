#pragma once

#include <string>
#include <string_view>

#include "base/utf8.h"

namespace weir::server {

/// Finds the character at which each token of a choice begins, in the choice's text.
class TextOffsets {
 public:
  /// `echo` is the prompt as it was sent, which its tokens may spell in another normal form. It
  /// must outlive this.
  explicit TextOffsets(std::string_view echo = {}) : echo_(echo) {}

  /// Takes the next token's bytes, which are empty if it gives no text. A token that begins inside
  /// a character gets that character's offset.
  int next(std::string_view bytes);

  /// Call it between the prompt's tokens and the reply's.
  void end_echo();

 private:
  void take(std::string_view characters);
  void skip_lost(char next);

  std::string_view echo_;  ///< What the tokens have not yet reached.
  Utf8Decoder decoder_;
  int offset_ = 0;
  int ahead_ =
      0;  ///< How far the tokens are into `echo_`, in the code points of its decomposed form.
};

}  // namespace weir::server
