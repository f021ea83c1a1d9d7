#include "weir/image.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/preparation.h"

namespace weir {
namespace {

struct CountedPixels : std::vector<std::uint8_t> {
  explicit CountedPixels(vector rgb) : vector(std::move(rgb)) {}

  Loan memory{capacity()};
};

}  // namespace

Image::Image(int width, int height, std::vector<std::uint8_t> rgb)
    : width_(width), height_(height), rgb_(std::make_shared<CountedPixels>(std::move(rgb))) {
  const Hash size{static_cast<std::uint64_t>(width), static_cast<std::uint64_t>(height)};
  if (width < 1 || height < 1 || rgb_->size() != 3 * size[0] * size[1]) {
    fail(ErrorKind::invalid_argument, "an image of ", width, " by ", height, " cannot have ",
         rgb_->size(), " bytes; it needs at least one pixel, and three bytes for each");
  }
  digest_ = hash(size, std::as_bytes(std::span(*rgb_)));
}

}  // namespace weir
