#pragma once

#include <cstdint>
#include <string>

namespace weir {

/// The last `digits` hexadecimal digits of the number, in lower case.
inline std::string to_hex(std::uint64_t number, int digits) {
  std::string text(digits, '0');
  for (; digits > 0; number >>= 4) text[--digits] = "0123456789abcdef"[number & 15];
  return text;
}

}  // namespace weir
