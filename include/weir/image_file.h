// Images from JPEG, PNG, WebP, GIF and BMP files, on any thread. A file that is damaged, cut off,
// of another format or too large throws `invalid_argument`, and one that free memory cannot hold
// `resources`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "weir/image.h"

namespace weir {

/// The area that a larger image is scaled down to, unless a budget is given: 1,024 tokens.
constexpr int default_image_pixels = 1 << 20;
constexpr int min_image_pixels = 32 * 32;  ///< The smallest budget: one token.

/// The most that one image may have. Each is checked before the work that it bounds.
struct ImageLimits {
  std::size_t characters = 96'000'000;  ///< Of a data URL, or of bare base64.
  std::size_t bytes = 64'000'000;       ///< Of the file.
  std::uint64_t pixels = 80'000'000;    ///< A GIF or a BMP may have a third as many.
};

/// The picture as a viewer shows it: turned by its EXIF orientation, and over white where it is
/// transparent. The bytes alone decide the format. Of an animation, it is the first frame.
Image decode_image(std::string_view bytes, const ImageLimits& limits = {});

/// From a `data:` URL or bare base64. Any other address is refused, and no connection is made.
Image decode_image_url(std::string_view text, const ImageLimits& limits = {});

/// The file may be a pipe.
Image read_image(const std::filesystem::path& path, const ImageLimits& limits = {});

}  // namespace weir
