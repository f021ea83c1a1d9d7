#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weir::image {

/// The bytes that the text stands for. Throws unless it is base64: in either alphabet, padded or
/// not, and with any white space.
std::size_t measure_base64(std::string_view text);

/// Text that `measure_base64` has accepted.
std::string decode_base64(std::string_view text);

}  // namespace weir::image
