#include "cli/encoding.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace weir::cli {
namespace {

constexpr std::int32_t replacement = 0xFFFD;
constexpr std::int32_t nothing = -1;

template <class Change>
std::string map_characters(std::string_view bytes, Change change) {
  std::string out;
  out.reserve(bytes.size());
  while (!bytes.empty()) {
    std::int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                       std::ssize(bytes), &code);
    bytes.remove_prefix(size > 0 ? size : 1);
    code = change(size > 0 ? code : replacement);
    if (code == nothing) continue;
    std::array<std::uint8_t, 4> encoded{};
    out.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(code, encoded.data()));
  }
  return out;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  return map_characters(bytes, [](std::int32_t code) { return code; });
}

std::string printable(std::string_view bytes) {
  return map_characters(bytes, [](std::int32_t code) {
    if (code == '\r') return nothing;
    if (code < 0x20 && code != '\n' && code != '\t') return 0x2400 + code;
    return code >= 0x7F && code < 0xA0 ? replacement : code;
  });
}

std::string printable_line(std::string_view bytes) {
  std::string line = printable(bytes);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

}  // namespace weir::cli
