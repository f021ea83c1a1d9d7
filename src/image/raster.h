// From a file's samples to the picture that a viewer shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/preparation.h"
#include "weir/image.h"

namespace weir::image {

/// 8-bit samples in the order of their file.
struct Raster {
  enum class Colours {
    rgb,
    rgba,
    cmyk,  ///< As Adobe stores it, where 255 is no ink.
  };

  /// Throws, before it allocates, if there are more than `max_pixels`, or if the memory is not
  /// free.
  Raster(std::uint32_t columns, std::uint32_t rows, Colours kind, std::uint64_t max_pixels);

  int channels() const { return colours == Colours::rgb ? 3 : 4; }
  std::uint8_t* row(std::size_t y) { return samples.data() + y * width * channels(); }

  Loan memory;
  int width;
  int height;
  Colours colours;
  std::vector<std::uint8_t> samples;
  int orientation = 1;  ///< As EXIF numbers them, from 1 to 8.
};

/// Upright, in RGB, and over white.
Image develop(Raster raster);

}  // namespace weir::image
