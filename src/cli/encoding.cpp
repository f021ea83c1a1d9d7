#include "cli/encoding.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace weir::cli {
namespace {

using namespace std::string_view_literals;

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

/// Nothing, unless all of the bytes are in that encoding.
std::optional<std::string> convert(std::string bytes, const char* encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(std::move(text)) : std::nullopt;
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

std::string decode_marked(const std::string& bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    return convert(bytes, "UTF-32").value_or(bytes);
  }
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return convert(bytes, "UTF-16").value_or(bytes);
  }
  return bytes;
}

}  // namespace weir::cli
