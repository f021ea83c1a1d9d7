#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"
#include "weir/token.h"

namespace weir::grammar {

/// Bit t % 64 of word t / 64 stands for token t.
using TokenMask = std::vector<std::uint64_t>;

inline void allow(TokenMask& mask, Token token) { mask[token / 64] |= 1ULL << token % 64; }
inline void forbid(TokenMask& mask, Token token) { mask[token / 64] &= ~(1ULL << token % 64); }
inline bool allows(const TokenMask& mask, Token token) {
  return (mask[token / 64] >> token % 64 & 1) != 0;
}

/// A vocabulary, arranged for making masks. It never changes, so requests share it.
///
/// Most tokens are runs of ordinary letters, and most steps are inside a string that takes any such
/// run. So the tokens are sliced by the letters that they use, and a slice is allowed wholesale
/// where it can be. The others are tried by walking a trie.
class TokenIndex {
 public:
  /// The bytes of each token, by id. A token with none is never allowed.
  explicit TokenIndex(std::span<const std::string_view> tokens);

  static constexpr std::uint32_t horizon = 32;

  /// A trie, in the order of a depth-first walk.
  struct Node {
    std::uint8_t byte;
    std::uint8_t longest;  ///< Of the tokens here and below, in characters; at most horizon + 1.
    std::uint16_t depth;   ///< The bytes before this one.
    std::uint32_t past;    ///< The first node that is not below this one.
    Token token;           ///< The one that ends here, or -1.
  };

  struct Slice {
    CharSet letters;  ///< None for the last slice, which has every token that is left.
    ByteSet leads;    ///< The bytes that they begin with.
    std::vector<Node> trie;
    /// [n]: its tokens of up to n characters, for n up to horizon; and then all of them.
    std::vector<TokenMask> up_to;
    std::uint32_t longest = 0;  ///< In characters.
  };

  const std::vector<Slice>& slices() const { return slices_; }
  std::size_t words() const { return words_; }  ///< In a mask.
  std::size_t depth() const { return depth_; }  ///< The most bytes in a token.

 private:
  std::vector<Slice> slices_;
  std::size_t words_;
  std::size_t depth_ = 0;
};

}  // namespace weir::grammar
