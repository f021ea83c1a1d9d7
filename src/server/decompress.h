#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weir::server {

/// Undoes a Content-Encoding: none, gzip, deflate or zstd. Throws an ApiError for any other, for
/// damaged data, and as soon as the result passes `most_bytes`.
std::string decompress(std::string body, std::string_view encoding, std::size_t most_bytes);

}  // namespace weir::server
