#include "base/format.h"

#include <array>
#include <charconv>
#include <cstdio>

#include "base/hex.h"

namespace weir {
namespace {

void append_shortest(std::string& out, std::floating_point auto number) {
  std::array<char, 32> digits;
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

void detail::append(std::string& out, float number) { append_shortest(out, number); }
void detail::append(std::string& out, double number) { append_shortest(out, number); }

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  std::string out = "'";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (out.size() > longest + (continues_character ? 3 : 0)) return out + "...'";
    if (byte < 0x20 || byte == 0x7F) {
      out += "\\x" + to_hex(byte, 2);
    } else {
      out += letter;
    }
  }
  return out + "'";
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  std::array<char, 32> text;
  std::snprintf(text.data(), text.size(), "%.1f %s", size, units[unit]);
  return text.data();
}

}  // namespace weir
