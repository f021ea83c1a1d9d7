// From the bytes of a body to its text, and from bytes to text that a body can hold.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace weir::server {

/// Undoes a Content-Encoding: none, gzip, deflate or zstd. Throws an ApiError for any other, for
/// damaged data, and as soon as the result passes `max_bytes`.
std::string decompress(std::string body, std::string_view encoding, std::size_t max_bytes);

/// JSON in UTF-8, from JSON that may begin with the byte-order mark of any Unicode encoding.
/// Throws an `invalid_argument` if it has invalid bytes or a NUL.
std::string decode_json(std::string bytes);

std::string to_base64(std::span<const std::byte> bytes);

}  // namespace weir::server
