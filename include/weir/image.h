#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace weir {

/// An upright, opaque picture in 8-bit RGB. It never changes, and copies share its pixels.
class Image {
 public:
  /// `rgb` has three bytes for each pixel, row by row from the top left.
  Image(int width, int height, std::vector<std::uint8_t> rgb);

  int width() const { return width_; }
  int height() const { return height_; }
  std::span<const std::uint8_t> rgb() const { return *rgb_; }

  /// A hash of the size and the pixels.
  const std::array<std::uint64_t, 2>& digest() const { return digest_; }

 private:
  int width_;
  int height_;
  std::shared_ptr<const std::vector<std::uint8_t>> rgb_;
  std::array<std::uint64_t, 2> digest_;
};

}  // namespace weir
