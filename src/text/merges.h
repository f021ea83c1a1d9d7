#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/token_table.h"
#include "weir/token.h"

namespace weir::text {

/// Merges as a file lists them, kept compactly until the tokens are known.
class MergeList {
 public:
  /// Both in the byte alphabet.
  void add(std::string_view left, std::string_view right);
  void add(std::string_view left_space_right);

 private:
  friend class MergeTable;

  struct Sizes {
    std::uint32_t left;
    std::uint32_t right;
  };

  std::string bytes_;
  std::vector<Sizes> sizes_;
};

/// Pairs of tokens to what they merge into, in one flat hash table.
class MergeTable {
 public:
  struct Merge {
    static constexpr std::uint32_t never = UINT32_MAX;

    std::uint32_t rank = never;
    Token result = 0;
  };

  MergeTable() = default;

  /// Leaves out the merges that would make a token flagged in `forbidden`, which is by id.
  MergeTable(const MergeList& list, const TokenTable& tokens, const std::vector<bool>& forbidden);

  Merge find(Token left, Token right) const { return slots_[slot_of(left, right)].merge; }

 private:
  struct Slot {
    Token left = -1;
    Token right = -1;
    Merge merge;
  };

  std::size_t slot_of(Token left, Token right) const;

  std::vector<Slot> slots_;
};

/// Byte-pair encoding in near-linear time. It keeps its working memory from one piece to the next.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}

  /// Appends the piece's tokens, merged: the lowest rank first, and the leftmost among equals.
  void merge(std::span<const Token> piece, std::vector<Token>& out);

 private:
  struct Symbol {
    Token token;
    std::uint32_t previous;
    std::uint32_t next;
    MergeTable::Merge with_next;
  };

  bool merge_by_windows(std::span<const Token> piece, std::size_t window, std::vector<Token>& out);
  void merge_whole(std::span<const Token> tokens);  ///< Into `symbols_`.
  void offer(std::uint32_t position);

  const MergeTable& table_;
  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> heap_;  ///< Rank, then position.
};

}  // namespace weir::text
