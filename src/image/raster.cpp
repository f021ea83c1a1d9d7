#include "image/raster.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "os/system.h"

namespace weir::image {
namespace {

constexpr std::uint64_t large_pixels = 1 << 22;
constexpr std::uint32_t longest_side = 1 << 20;  // libpng's own buffers take 16 bytes a column.

/// In place: each pixel is read before anything is written over it.
template <class Mix>
void mix_to_rgb(std::vector<std::uint8_t>& samples, const Mix& mix) {
  const std::size_t pixels = samples.size() / 4;
  std::uint8_t* data = samples.data();
  for (std::size_t i = 0; i < pixels; ++i) {
    const unsigned fourth = data[4 * i + 3];
    for (int c = 0; c < 3; ++c) data[3 * i + c] = (mix(data[4 * i + c], fourth) + 127) / 255;
  }
  samples.resize(3 * pixels);
}

Image turn_upright(const Raster& raster) {
  // The steps through the stored pixels that go across and down the upright picture.
  const int orientation = raster.orientation;
  const bool mirrored = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  std::ptrdiff_t across = mirrored ? -1 : 1;
  std::ptrdiff_t down = flipped ? -raster.width : raster.width;
  const std::ptrdiff_t corner =
      (mirrored ? raster.width - 1 : 0) + (flipped ? -down * (raster.height - 1) : 0);
  std::ptrdiff_t width = raster.width;
  std::ptrdiff_t height = raster.height;
  if (orientation >= 5) {
    std::swap(across, down);
    std::swap(width, height);
  }

  Loan memory(raster.samples.size());
  std::vector<std::uint8_t> rgb(raster.samples.size());
  constexpr std::ptrdiff_t band = 64;  // So that a quarter turn reads each cache line once.
  for (std::ptrdiff_t left = 0; left < width; left += band) {
    for (std::ptrdiff_t y = 0; y < height; ++y) {
      for (std::ptrdiff_t x = left; x < std::min(left + band, width); ++x) {
        std::memcpy(&rgb[3 * (y * width + x)],
                    &raster.samples[3 * (corner + x * across + y * down)], 3);
      }
    }
  }
  memory = {};  // An Image counts its own.
  return {static_cast<int>(width), static_cast<int>(height), std::move(rgb)};
}

}  // namespace

Raster::Raster(std::uint32_t columns, std::uint32_t rows, Colours kind, std::uint64_t max_pixels)
    : width(static_cast<int>(columns)), height(static_cast<int>(rows)), colours(kind) {
  const std::uint64_t pixels = std::uint64_t{columns} * rows;
  if (const auto max = std::min<std::uint64_t>(max_pixels, INT_MAX / 4); pixels > max) {
    fail(ErrorKind::invalid_argument, "the image has ", pixels, " pixels (", columns, " x ", rows,
         "), and the limit is ", max, "; scale it down");
  }
  if (std::max(columns, rows) > longest_side) {
    fail(ErrorKind::invalid_argument, "the image is ", columns, " x ", rows,
         " pixels, and a side may have at most ", longest_side, "; crop it");
  }
  memory = Loan(pixels * channels());
  if (pixels > large_pixels) {
    // A progressive JPEG's coefficients take twice what its samples do. Nothing takes more.
    const std::uint64_t needed = 3 * pixels * channels();
    if (const std::uint64_t free = system::available_memory(); needed > free) {
      fail(ErrorKind::resources, "an image of ", columns, " x ", rows, " pixels can take ",
           format_bytes(needed), " to decode, and ", format_bytes(free), " is free; scale it down");
    }
  }
  samples.resize(pixels * channels());
}

Image develop(Raster raster) {
  if (raster.colours == Raster::Colours::rgba) {
    mix_to_rgb(raster.samples, [](unsigned colour, unsigned alpha) {
      return colour * alpha + 255 * (255 - alpha);
    });
  } else if (raster.colours == Raster::Colours::cmyk) {
    mix_to_rgb(raster.samples, [](unsigned colour, unsigned black) { return colour * black; });
  }
  if (raster.orientation != 1) return turn_upright(raster);
  raster.memory = {};
  return {raster.width, raster.height, std::move(raster.samples)};
}

}  // namespace weir::image
