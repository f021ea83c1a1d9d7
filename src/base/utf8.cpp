#include "base/utf8.h"

#include <algorithm>

namespace weir {
namespace {

bool is_lead(unsigned char byte) { return byte >= 0xC2 && byte <= 0xF4; }

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  if (!is_lead(lead)) return {replacement_character, 1, false};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (std::size_t i = 1; i < size; ++i) {
    const unsigned byte = i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
    if (byte < low || byte > high) return {replacement_character, i, false};
    code = code << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {code, size, true};
}

Character last_character(std::string_view text) {
  for (std::size_t size = std::min<std::size_t>(text.size(), 4); size > 1; --size) {
    const Character character = first_character(text.substr(text.size() - size));
    if (character.size == size) return character;
  }
  return first_character(text.substr(text.size() - 1));
}

bool is_cut_short(std::string_view bytes) {
  if (bytes.empty() || !is_lead(bytes[0])) return false;
  const Character first = first_character(bytes);
  return !first.valid && first.size == bytes.size();
}

void append_character(std::string& out, char32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  int rest = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(0xFF80 >> rest | code >> 6 * rest);
  while (rest-- > 0) out += static_cast<char>(0x80 | (code >> 6 * rest & 0x3F));
}

bool is_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char byte) { return (byte & 0x80) == 0; });
}

std::size_t valid_prefix(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const Character character = first_character(text.substr(at));
    if (!character.valid) break;
    at += character.size;
  }
  return at;
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
         code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

std::string Utf8Decoder::feed(std::string_view bytes) {
  partial_ += bytes;
  std::string out;
  std::string_view rest = partial_;
  while (!rest.empty() && !is_cut_short(rest)) {
    const Character character = first_character(rest);
    append_character(out, character.code);
    rest.remove_prefix(character.size);
  }
  partial_.erase(0, partial_.size() - rest.size());
  return out;
}

std::string Utf8Decoder::flush() {
  std::string out;
  if (!partial_.empty()) append_character(out, replacement_character);
  partial_.clear();
  return out;
}

std::string replace_invalid(std::string_view text) {
  Utf8Decoder decoder;
  const std::string whole = decoder.feed(text);
  return whole + decoder.flush();
}

}  // namespace weir
