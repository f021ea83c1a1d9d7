#include "image/base64.h"

#include <array>
#include <cstdint>

#include "base/error.h"

namespace weir::image {
namespace {

// What a character is, if it is not a digit.
constexpr std::uint8_t space = 64;
constexpr std::uint8_t padding = 65;
constexpr std::uint8_t foreign = 66;

constexpr std::array<std::uint8_t, 256> values = [] {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> table{};
  table.fill(foreign);
  for (std::size_t i = 0; i < digits.size(); ++i) table[digits[i]] = i;
  table['-'] = table['+'];
  table['_'] = table['/'];
  table[' '] = table['\t'] = table['\r'] = table['\n'] = space;
  table['='] = padding;
  return table;
}();

std::uint8_t value_of(char letter) { return values[static_cast<unsigned char>(letter)]; }

}  // namespace

std::size_t measure_base64(std::string_view text) {
  std::size_t digits = 0;
  bool ended = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::uint8_t value = value_of(text[i]);
    if (value == foreign || (ended && value < space)) {
      fail(ErrorKind::invalid_argument, "the image is not valid base64, from character ", i + 1,
           " of its data; encode the file's bytes again");
    }
    digits += value < space;
    ended |= value == padding;
  }
  if (digits % 4 == 1) {
    fail(ErrorKind::invalid_argument, "the image's base64 is cut off; send the whole of it");
  }
  return digits * 3 / 4;
}

std::string decode_base64(std::string_view text) {
  std::string bytes(text.size() * 3 / 4, '\0');
  char* out = bytes.data();
  std::uint32_t bits = 0;
  int held = 0;
  for (const char letter : text) {
    const std::uint8_t value = value_of(letter);
    if (value >= space) continue;
    bits = bits << 6 | value;
    held += 6;
    if (held >= 8) *out++ = static_cast<char>(bits >> (held -= 8));
  }
  bytes.resize(out - bytes.data());
  return bytes;
}

}  // namespace weir::image
