#pragma once

#include <cstdint>
#include <string_view>

#include "image/raster.h"

namespace weir::image {

/// A JPEG, PNG, WebP, GIF or BMP file, told apart by its first bytes. Throws if any of its pixels
/// are missing.
Raster decode(std::string_view bytes, std::uint64_t max_pixels);

/// The same for the last two. `format` is the name that an error gives.
Raster decode_legacy(std::string_view format, std::string_view bytes, std::uint64_t max_pixels);

[[noreturn]] void damaged(std::string_view format, std::string_view cause);

}  // namespace weir::image
