#pragma once

#include <cstdint>

#include "ops/memory.h"
#include "weir/request.h"

namespace weir::model {

/// The side of the square of pixels that one token of an image stands for.
constexpr int token_pixels = 32;

/// For an image whose sides are multiples of that.
inline int count_tokens(const Image& image) {
  return (image.width() / token_pixels) * (image.height() / token_pixels);
}

/// The position after its last token.
inline int end_of(const PromptImage& placed) {
  return placed.position + count_tokens(placed.image);
}

/// Turns an image into the embeddings of its tokens.
class ImageEncoder {
 public:
  virtual ~ImageEncoder() = default;

  /// Fills `out`, in the decoder's device memory, with a row for each token, in reading order.
  virtual void encode(const Image& image, ops::Rows out) = 0;

  /// Differs between encoders that give different rows, so that saved caches keep them apart.
  virtual std::uint64_t identity() const = 0;
};

}  // namespace weir::model
