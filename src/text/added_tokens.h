#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "weir/token.h"

namespace weir::text {

/// A token that is cut out of the text before BPE. The flags are those of `tokenizer.json`.
struct AddedToken {
  Token id = 0;
  std::string spelling;
  bool special = false;
  bool normalized = false;   ///< It is looked for in the normalised text.
  bool single_word = false;  ///< Not where a word goes on at either side.
  bool lstrip = false;       ///< It swallows the white space before it,
  bool rstrip = false;       ///< or after it.

  bool is_control() const {
    return special || (spelling.size() > 2 && spelling.front() == '<' && spelling.back() == '>');
  }
};

/// Finds added tokens in text: the leftmost, and the longest there.
class AddedTokenFinder {
 public:
  struct Match {
    Span span;
    Token token;
  };

  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// The first match at or after `from`. No control token is matched across one of `user_spans`.
  std::optional<Match> next(std::string_view text, std::size_t from,
                            std::span<const Span> user_spans) const;

  std::optional<Token> find(std::string_view spelling) const;

 private:
  /// The longest token that starts the text. A control token must fit in `trusted` bytes.
  const AddedToken* longest_prefix(std::string_view text, std::size_t trusted) const;

  std::vector<AddedToken> tokens_;  ///< Sorted by spelling, so a prefix's tokens are a range.
  std::bitset<256> first_bytes_;
};

}  // namespace weir::text
