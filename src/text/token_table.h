#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/token.h"

namespace weir::text {

/// Appends the bytes that a spelling in GPT-2's byte alphabet stands for. Returns false, with `out`
/// as it was, if it has a letter from outside that alphabet.
bool append_unspelt(std::string& out, std::string_view spelling);

/// The letter of that alphabet for a byte.
std::string spell(unsigned char byte);

/// Each token's bytes, in one block of memory, and an index from bytes to token.
class TokenTable {
 public:
  /// A token of the BPE model, spelt in the byte alphabet.
  void add_spelt(std::int64_t id, std::string_view spelling);

  /// A token that `find` will not give.
  void add_unindexed(std::int64_t id, std::string_view bytes);

  /// Call once, after the last `add_spelt` and before the first `find`.
  void build_index();

  std::optional<Token> find(std::string_view bytes) const;

  int size() const { return static_cast<int>(entries_.size()); }

  std::string_view bytes(Token token) const {
    if (token < 0 || token >= size()) return {};
    return {bytes_.data() + entries_[token].offset, entries_[token].size};
  }

 private:
  struct Entry {
    std::uint32_t offset = 0;
    std::uint32_t size : 31 = 0;
    std::uint32_t indexed : 1 = 0;
  };

  /// Gives the id the bytes from `offset` to the end of the block.
  void assign(std::int64_t id, std::size_t offset, bool indexed);

  /// The slot that holds these bytes' token, or else the free one where it belongs.
  std::size_t slot_of(std::string_view wanted) const;

  std::string bytes_;
  std::vector<Entry> entries_;
  std::vector<Token> slots_;  ///< Open addressing; -1 is free.
};

}  // namespace weir::text
