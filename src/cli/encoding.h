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

/// A file's bytes without their byte-order mark, converted to UTF-8 if that says UTF-16 or UTF-32.
/// Bytes that only seem to have a mark come back as they are.
std::string decode_marked(const std::string& bytes);

}  // namespace weir::cli
