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

/// Turns an image into the embeddings of its tokens, a slice of the work at a time.
class ImageEncoder {
 public:
  static constexpr int least_band = 64;

  virtual ~ImageEncoder() = default;

  /// The sets of rows that it makes. The first is the embeddings, and each later one is added to
  /// the residual stream after the next layer of the text model.
  virtual int planes() const { return 1; }

  /// Starts to fill `out`, in the decoder's device memory, with a row for each token, in reading
  /// order. Further planes follow it.
  virtual void begin(const Image& image, ops::Rows out) = 0;

  /// Takes about this many patches, a multiple of the least, through one stage of the network.
  /// Returns whether the image is finished. The bands change no bit.
  virtual bool advance(int band) = 0;

  virtual void abandon() {}

  /// Differs between encoders that give different rows, so that saved caches keep them apart.
  /// Any thread may ask.
  virtual std::uint64_t identity() const = 0;
};

}  // namespace weir::model
