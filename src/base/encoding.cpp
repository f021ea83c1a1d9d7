#include "base/encoding.h"

#include <iconv.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace weir {
namespace {

/// The bytes as they are, unless all of them are in that encoding.
std::string convert_to_utf8(std::string bytes, const char* encoding) {
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return bytes;
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  if (in_left > 0) return bytes;
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string decode_marked(std::string bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    return convert_to_utf8(std::move(bytes), "UTF-32");
  }
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return convert_to_utf8(std::move(bytes), "UTF-16");
  }
  return bytes;
}

}  // namespace weir
