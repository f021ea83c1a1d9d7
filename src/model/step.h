#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/batch.h"
#include "weir/token.h"

namespace weir::model {

/// Where an image lies in its sequence.
struct ImageSpan {
  int position = 0;  ///< Of its first token.
  int height = 0;    ///< In tokens.
  int width = 0;
  /// A row for each token, in device memory. Only a step that reads some of them needs it.
  const float* embeddings = nullptr;
  int planes = 1;  ///< Of such rows, as ImageEncoder::planes.

  int end() const { return position + height * width; }
};

/// A token's position for M-RoPE: time, row and column. In text all three are equal.
using RopePosition = std::array<int, 3>;

/// One ragged batch, in host memory.
struct Step {
  /// Rows whose embeddings are an image's, and not their tokens'.
  struct Patch {
    int first_row = 0;
    int rows = 0;
    ImageSpan image;
    int first_embedding = 0;

    const float* embeddings(int plane, std::size_t width) const {
      return image.embeddings + (plane * image.height * image.width + first_embedding) * width;
    }
  };

  /// Appends a segment of these tokens. `sequence_pages` and `images` are all of its sequence's,
  /// in order.
  void add(std::span<const Token> new_tokens, ops::Segment segment,
           std::span<const std::int32_t> sequence_pages, std::span<const ImageSpan> images = {});
  void clear();
  void drop_outputs();

  std::vector<Token> tokens;
  std::vector<RopePosition> rope_positions;  ///< One for each token.
  std::vector<Patch> patches;
  std::vector<ops::Segment> segments;
  std::vector<std::int32_t> pages;
  std::vector<std::int32_t> outputs;  ///< The rows whose results are wanted.
  int logged = 0;  ///< The first rows, whose inputs to the recurrence are kept for Decoder::fold.
};

}  // namespace weir::model
