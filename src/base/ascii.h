// Blanks and letter case in protocols, options and file names. Other bytes pass unchanged, whatever
// the locale.
#pragma once

#include <string>
#include <string_view>

namespace weir {

inline constexpr std::string_view blanks = " \t\r\n";

inline std::string_view trim_left(std::string_view text) {
  const std::size_t first = text.find_first_not_of(blanks);
  return text.substr(first == text.npos ? text.size() : first);
}

inline std::string_view trim_right(std::string_view text) {
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

inline std::string_view trim(std::string_view text) { return trim_left(trim_right(text)); }

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

}  // namespace weir
