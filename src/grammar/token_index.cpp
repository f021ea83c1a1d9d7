#include "grammar/token_index.h"

#include <algorithm>
#include <limits>

#include "base/utf8.h"

namespace weir::grammar {
namespace {

/// Each holds the one before. `.` leaves out U+2028 and U+2029, and a raw argument of a tool call
/// gives '<' a meaning, so no slice has those.
std::vector<CharSet> slice_letters() {
  const CharSet lower{{'a', 'z'}};
  const CharSet latin = lower | CharSet{{'A', 'Z'}};
  const CharSet words = latin | CharSet::of(U" ");
  const CharSet scripts = words | CharSet{{0x80, 0x2027}, {0x202A, last_char}};
  const CharSet plain = scripts | (CharSet{{0x20, 0x7F}} & ~CharSet::of(U"\"\\<"));
  return {lower, latin, words, scripts, plain, {}};
}

ByteSet lead_bytes(const CharSet& letters) {
  ByteSet leads;
  for (int byte = 0; byte < 256; ++byte) leads[byte] = letters.contains(std::min(byte, 0x80));
  return leads;
}

/// The first eight bytes as a number that sorts as they do, and settles nearly every comparison.
std::uint64_t head_of(std::string_view bytes) {
  std::uint64_t head = 0;
  for (std::size_t i = 0; i < std::min(bytes.size(), sizeof head); ++i)
    head |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (56 - 8 * i);
  return head;
}

struct Entry {
  std::uint64_t head;
  std::string_view bytes;
  Token token;
  std::uint32_t length = 0;                        ///< In characters.
  auto operator<=>(const Entry&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Counts the entry's characters, and returns the first slice that has them all. A character that
/// is cut short counts as a whole one beyond ASCII.
std::size_t classify(Entry& entry, const std::vector<TokenIndex::Slice>& slices) {
  const std::size_t last = slices.size() - 1;
  std::size_t slice = 0;
  for (std::string_view rest = entry.bytes; !rest.empty();) {
    ++entry.length;
    const Character next = first_character(rest);
    if (!next.valid && !is_cut_short(rest)) return last;
    rest.remove_prefix(next.size);
    while (slice < last && !slices[slice].letters.contains(next.code)) ++slice;
  }
  return slice;
}

std::uint8_t capped(std::uint32_t length) { return std::min(length, TokenIndex::horizon + 1); }

std::vector<TokenIndex::Node> make_trie(std::vector<Entry>& entries) {
  std::sort(entries.begin(), entries.end());
  std::vector<TokenIndex::Node> trie;
  std::vector<std::uint32_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].past = trie.size();
  };
  std::string_view previous;
  for (const auto& [head, bytes, token, length] : entries) {
    // Two tokens with the same bytes get a last node each.
    const std::size_t common = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    climb_to(std::min(common, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      const auto depth = static_cast<std::uint16_t>(path.size());
      path.push_back(trie.size());
      trie.push_back({static_cast<std::uint8_t>(bytes[depth]), 0, depth, 0, -1});
    }
    trie.back().token = token;
    for (const std::uint32_t i : path) trie[i].longest = std::max(trie[i].longest, capped(length));
    previous = bytes;
  }
  climb_to(0);
  return trie;
}

}  // namespace

TokenIndex::TokenIndex(std::span<const std::string_view> tokens)
    : words_((tokens.size() + 63) / 64) {
  for (const CharSet& letters : slice_letters()) slices_.push_back({letters, lead_bytes(letters)});
  std::vector<std::vector<Entry>> entries(slices_.size());
  for (Token token = 0; token < std::ssize(tokens); ++token) {
    Entry entry{head_of(tokens[token]), tokens[token], token};
    const std::size_t size = entry.bytes.size();
    if (size == 0 || size > std::numeric_limits<std::uint16_t>::max()) continue;
    depth_ = std::max(depth_, size);
    const std::size_t slice = classify(entry, slices_);
    entries[slice].push_back(entry);
  }
  for (std::size_t i = 0; i < slices_.size(); ++i) {
    Slice& slice = slices_[i];
    slice.trie = make_trie(entries[i]);
    if (i + 1 == slices_.size()) break;
    slice.up_to.assign(horizon + 2, TokenMask(words_));
    for (const Entry& entry : entries[i]) {
      slice.longest = std::max(slice.longest, entry.length);
      allow(slice.up_to[capped(entry.length)], entry.token);
    }
    for (std::size_t n = 1; n < slice.up_to.size(); ++n) {
      for (std::size_t w = 0; w < words_; ++w) slice.up_to[n][w] |= slice.up_to[n - 1][w];
    }
  }
}

}  // namespace weir::grammar
