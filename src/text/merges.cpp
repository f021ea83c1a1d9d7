#include "text/merges.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/utf8.h"

namespace weir::text {
namespace {

constexpr std::uint32_t nowhere = UINT32_MAX;

}  // namespace

void MergeList::add(std::string_view left, std::string_view right) {
  const std::size_t begin = bytes_.size();
  const bool left_is_spelt = append_unspelt(bytes_, left);
  const std::size_t middle = bytes_.size();
  if (!left_is_spelt || !append_unspelt(bytes_, right)) {
    bytes_.resize(begin);  // No text can bring this pair about.
    return;
  }
  sizes_.push_back({static_cast<std::uint32_t>(middle - begin),
                    static_cast<std::uint32_t>(bytes_.size() - middle)});
}

void MergeList::add(std::string_view left_space_right) {
  const std::size_t space = left_space_right.find(' ');
  if (space == left_space_right.npos) {
    fail(ErrorKind::bad_model, "the tokenizer's merge ", quote(left_space_right), " is not a pair");
  }
  add(left_space_right.substr(0, space), left_space_right.substr(space + 1));
}

MergeTable::MergeTable(const MergeList& list, const TokenTable& tokens,
                       const std::vector<bool>& forbidden)
    : slots_(std::bit_ceil(list.sizes_.size() * 3 / 2 + 2)) {
  const auto token_of = [&](std::string_view bytes) {
    if (const auto token = tokens.find(bytes)) return *token;
    fail(ErrorKind::bad_model, "the tokenizer's merges need ", quote(replace_invalid(bytes)),
         ", which is not in its vocabulary");
  };
  std::string_view rest = list.bytes_;
  std::uint32_t rank = 0;
  for (const auto [left_size, right_size] : list.sizes_) {
    const Token left = token_of(rest.substr(0, left_size));
    const Token right = token_of(rest.substr(left_size, right_size));
    const Token result = token_of(rest.substr(0, left_size + right_size));
    if (!forbidden[result]) slots_[slot_of(left, right)] = {left, right, {rank++, result}};
    rest.remove_prefix(left_size + right_size);
  }
}

std::size_t MergeTable::slot_of(Token left, Token right) const {
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 24 | right;
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t slot = pair * 0x9E3779B97F4A7C15 >> 36;; ++slot) {
    const Slot& found = slots_[slot & mask];
    if (found.left < 0 || (found.left == left && found.right == right)) return slot & mask;
  }
}

void Merger::merge(std::span<const Token> piece, std::vector<Token>& out) {
  if (piece.size() < 2) return void(out.insert(out.end(), piece.begin(), piece.end()));
  const std::size_t before = out.size();
  for (std::size_t window = 1024; !merge_by_windows(piece, window, out); window *= 8) {
    out.resize(before);
  }
}

/// Keeps the heap in the processor's cache. A row of tokens is the merged form of its bytes exactly
/// if each pair of neighbours is. So a window starts where one of the last window's tokens did, and
/// if it starts with that same token, the two agree. Returns false if they do not.
bool Merger::merge_by_windows(std::span<const Token> piece, std::size_t window,
                              std::vector<Token>& out) {
  for (std::optional<Token> seam;;) {
    const bool is_last = piece.size() <= window;
    merge_whole(is_last ? piece : piece.first(window));
    if (seam && symbols_[0].token != *seam) return false;
    // The window's end has cut the text short, and the tokens near it are in doubt.
    const std::size_t sure = is_last ? nowhere : window - window / 8;
    std::uint32_t at = 0;
    for (; at != nowhere && symbols_[at].next <= sure; at = symbols_[at].next) {
      out.push_back(symbols_[at].token);
    }
    if (is_last || at == 0) return is_last;
    seam = symbols_[at].token;
    piece = piece.subspan(at);
  }
}

void Merger::merge_whole(std::span<const Token> tokens) {
  const auto count = static_cast<std::uint32_t>(tokens.size());
  symbols_.clear();
  for (std::uint32_t i = 0; i < count; ++i) {
    symbols_.push_back({tokens[i], i > 0 ? i - 1 : nowhere, i + 1 < count ? i + 1 : nowhere});
  }
  for (std::uint32_t i = 0; i + 1 < count; ++i) offer(i);

  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const auto rank = static_cast<std::uint32_t>(heap_.back() >> 32);
    const auto position = static_cast<std::uint32_t>(heap_.back());
    heap_.pop_back();
    Symbol& left = symbols_[position];
    if (left.with_next.rank != rank) continue;  // One of the pair has merged since.

    Symbol& right = symbols_[left.next];
    right.with_next = {};
    left.token = left.with_next.result;
    left.next = right.next;
    if (left.next != nowhere) symbols_[left.next].previous = position;
    offer(position);
    if (left.previous != nowhere) offer(left.previous);
  }
}

void Merger::offer(std::uint32_t position) {
  Symbol& symbol = symbols_[position];
  symbol.with_next = symbol.next == nowhere
                         ? MergeTable::Merge()
                         : table_.find(symbol.token, symbols_[symbol.next].token);
  if (symbol.with_next.rank == MergeTable::Merge::never) return;
  heap_.push_back(std::uint64_t{symbol.with_next.rank} << 32 | position);
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
}

}  // namespace weir::text
