#pragma once

#include <string>
#include <string_view>

namespace weir::cli {

/// The bytes, with U+FFFD for each that is not part of a UTF-8 character.
std::string valid_utf8(std::string_view bytes);

/// Text that cannot drive a terminal. Line feeds and tabs stay, carriage returns go, and any other
/// control character becomes a picture of itself, such as ␛.
std::string printable(std::string_view bytes);

/// The same, on one line.
std::string printable_line(std::string_view bytes);

}  // namespace weir::cli
