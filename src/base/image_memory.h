#pragma once

#include <cstdint>

namespace weir {

/// The bytes of pixels in all the Images that this process holds now.
std::uint64_t held_image_bytes();

}  // namespace weir
