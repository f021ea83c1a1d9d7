// Text for messages. The core links no formatting library, and g++ 12 has no <format>.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace weir {

namespace detail {
inline void append(std::string& out, std::string_view text) { out += text; }
inline void append(std::string& out, char letter) { out += letter; }
void append(std::string& out, std::integral auto number) { out += std::to_string(number); }
void append(std::string& out, float number);
void append(std::string& out, double number);
}  // namespace detail

/// Joins strings and numbers. A float takes the fewest digits that give it back.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  (detail::append(out, parts), ...);
  return out;
}

/// Text from a user or a file, made fit for a one-line message: in single quotes, with control
/// characters escaped, and cut short if it is very long.
std::string quote(std::string_view text);

/// "1.5 GiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace weir
