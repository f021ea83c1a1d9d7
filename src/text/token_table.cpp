#include "text/token_table.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/utf8.h"

namespace weir::text {
namespace {

constexpr std::int64_t max_tokens = 1 << 22;

/// A printable byte of Latin-1 is its own letter, and the other 68 take U+0100 onwards.
struct Alphabet {
  std::array<char32_t, 256> letter_of{};
  std::array<std::int16_t, 256 + 68> byte_of{};  ///< -1 for no letter.

  constexpr Alphabet() {
    byte_of.fill(-1);
    char32_t spare = 256;
    for (std::int16_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letter_of[byte] = printable ? byte : spare++;
      byte_of[letter_of[byte]] = byte;
    }
  }
};

constexpr Alphabet alphabet;

}  // namespace

bool append_unspelt(std::string& out, std::string_view spelling) {
  const std::size_t before = out.size();
  while (!spelling.empty()) {
    const Character letter = first_character(spelling);
    if (letter.code >= alphabet.byte_of.size() || alphabet.byte_of[letter.code] < 0) {
      out.resize(before);
      return false;
    }
    out += static_cast<char>(alphabet.byte_of[letter.code]);
    spelling.remove_prefix(letter.size);
  }
  return true;
}

std::string spell(unsigned char byte) {
  std::string letter;
  append_character(letter, alphabet.letter_of[byte]);
  return letter;
}

void TokenTable::add_spelt(std::int64_t id, std::string_view spelling) {
  const std::size_t offset = bytes_.size();
  if (!append_unspelt(bytes_, spelling)) return add_unindexed(id, spelling);  // No text gives it.
  assign(id, offset, true);
}

void TokenTable::add_unindexed(std::int64_t id, std::string_view bytes) {
  const std::size_t offset = bytes_.size();
  bytes_ += bytes;
  assign(id, offset, false);
}

void TokenTable::assign(std::int64_t id, std::size_t offset, bool indexed) {
  if (id < 0 || id >= max_tokens) {
    fail(ErrorKind::bad_model, "the tokenizer has the id ", id, ", outside 0 to ", max_tokens - 1);
  }
  if (bytes_.size() > INT32_MAX) fail(ErrorKind::bad_model, "the tokenizer's tokens pass 2 GiB");
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = {static_cast<std::uint32_t>(offset),
                  static_cast<std::uint32_t>(bytes_.size() - offset), indexed};
}

void TokenTable::build_index() {
  slots_.assign(std::bit_ceil(2 * entries_.size() + 1), -1);
  for (Token token = 0; token < size(); ++token) {
    if (entries_[token].indexed) slots_[slot_of(bytes(token))] = token;
  }
}

std::optional<Token> TokenTable::find(std::string_view bytes) const {
  const Token token = slots_[slot_of(bytes)];
  return token < 0 ? std::nullopt : std::optional(token);
}

std::size_t TokenTable::slot_of(std::string_view wanted) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>()(wanted) & mask;
  while (slots_[slot] >= 0 && bytes(slots_[slot]) != wanted) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace weir::text
