#include "text/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/utf8.h"
#include "text/unicode_versions.h"

namespace weir::text {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, Codes& codes) {
  std::array<utf8proc_int32_t, 8> parts;  // No canonical decomposition has more than four.
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc would do this by swapping neighbours, which is quadratic in a run of marks.
void order_marks(Codes& codes) {
  const auto is_mark = [](auto code) { return combining_class(code) != 0; };
  const auto by_class = [](auto a, auto b) { return combining_class(a) < combining_class(b); };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (!std::is_sorted(begin, end, by_class)) std::stable_sort(begin, end, by_class);
  }
}

/// Moves the decomposed codes to `out`, composed.
void compose(Codes& codes, std::string& out) {
  order_marks(codes);
  codes.resize(
      utf8proc_normalize_utf32(codes.data(), static_cast<utf8proc_ssize_t>(codes.size()),
                               static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  for (const auto code : codes) append_character(out, code);
  codes.clear();
}

}  // namespace

std::string_view to_nfc(std::string_view text, std::string& storage) {
  if (is_ascii(text)) return text;
  // Not a final consonant, but utf8proc 2.8 takes it for the empty one and swallows it.
  constexpr char32_t hangul_o_yae = 0x11A7;

  storage.clear();
  Codes codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    const std::string_view bytes = text.substr(0, character.size);
    text.remove_prefix(character.size);
    const bool within_ascii = character.code < 0x80 && (text.empty() || (text[0] & 0x80) == 0);
    if (within_ascii || character.code == hangul_o_yae || is_newer_than_nfc(character.code)) {
      if (!codes.empty()) compose(codes, storage);
      storage += bytes;
    } else {
      decompose(character.code, codes);
    }
  }
  compose(codes, storage);
  return storage;
}

}  // namespace weir::text
