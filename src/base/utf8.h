#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weir {

inline constexpr char32_t replacement_character = 0xFFFD;

struct Character {
  char32_t code;     ///< U+FFFD unless `valid`.
  std::size_t size;  ///< If not valid: the bytes that could have begun a character, at least one.
  bool valid;
};

/// The character that starts, or ends, a text that is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

/// Whether the bytes are the start of one character, and stop before its end.
bool is_cut_short(std::string_view bytes);

void append_character(std::string& out, char32_t code);

bool is_ascii(std::string_view text);

/// How many bytes at the start of the text are whole, valid characters.
std::size_t valid_prefix(std::string_view text);

/// Unicode's White_Space property.
bool is_white_space(char32_t code);

/// Makes whole characters of a stream of bytes, as Python's errors="replace" would of all of them.
class Utf8Decoder {
 public:
  std::string feed(std::string_view bytes);

  /// U+FFFD if the stream stops inside a character. The decoder can then be used again.
  std::string flush();

 private:
  std::string partial_;
};

/// The text with U+FFFD for what is not UTF-8.
std::string replace_invalid(std::string_view text);

}  // namespace weir
