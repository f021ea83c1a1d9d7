#pragma once

#include <cstdint>
#include <string_view>

#include "image/raster.h"

namespace weir::image {

/// A JPEG, PNG or WebP file, told apart by its first bytes. Throws if any of its pixels are
/// missing.
Raster decode(std::string_view bytes, std::uint64_t max_pixels);

}  // namespace weir::image
