// The size at which a model reads an image, and the image at that size.
#pragma once

#include "weir/image.h"

namespace weir::image {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

/// The nearest size with sides that are multiples of `step`, brought between the two areas with its
/// shape kept: transformers' `smart_resize`. Throws if one side is over 200 times the other.
Size fit(Size size, int step, int min_pixels, int max_pixels);

/// Antialiased bicubic, across and then down, in the fixed point of PyTorch's 8-bit resizing. It
/// gives the bytes that transformers does.
Image resize(const Image& image, Size size);

}  // namespace weir::image
