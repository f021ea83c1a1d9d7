#include "model/step.h"

#include <algorithm>

namespace weir::model {
namespace {

/// M-RoPE gives an image's tokens one time, and their own rows and columns. The text after it
/// resumes from the image's longer side, so each image leaves later tokens further behind their
/// indices.
void add_rope_positions(std::vector<RopePosition>& rope_positions, int first, int end,
                        std::span<const ImageSpan> images) {
  int lag = 0;
  auto image = images.begin();
  for (int position = first; position < end; ++position) {
    for (; image != images.end() && image->end() <= position; ++image) {
      lag += image->height * image->width - std::max(image->height, image->width);
    }
    if (image == images.end() || position < image->position) {
      rope_positions.push_back({position - lag, position - lag, position - lag});
    } else {
      const int time = image->position - lag;
      const int index = position - image->position;
      rope_positions.push_back({time, time + index / image->width, time + index % image->width});
    }
  }
}

}  // namespace

void Step::add(std::span<const Token> new_tokens, ops::Segment segment,
               std::span<const std::int32_t> sequence_pages, std::span<const ImageSpan> images) {
  segment.first_row = static_cast<int>(tokens.size());
  segment.rows = static_cast<int>(new_tokens.size());
  segment.first_page = static_cast<int>(pages.size());
  segment.first_output = static_cast<int>(outputs.size());
  segment.outputs = std::min(segment.outputs, segment.rows);
  segments.push_back(segment);
  tokens.insert(tokens.end(), new_tokens.begin(), new_tokens.end());
  pages.insert(pages.end(), sequence_pages.begin(), sequence_pages.end());
  for (int t = segment.rows - segment.outputs; t < segment.rows; ++t) {
    outputs.push_back(segment.first_row + t);
  }

  const int end = segment.position + segment.rows;
  add_rope_positions(rope_positions, segment.position, end, images);
  for (const ImageSpan& image : images) {
    const int first = std::max(image.position, segment.position);
    if (const int rows = std::min(image.end(), end) - first; rows > 0) {
      patches.push_back(
          {segment.first_row + first - segment.position, rows, image, first - image.position});
    }
  }
}

void Step::clear() {
  tokens.clear();
  rope_positions.clear();
  patches.clear();
  segments.clear();
  pages.clear();
  outputs.clear();
  logged = 0;
}

void Step::drop_outputs() {
  for (ops::Segment& segment : segments) segment.outputs = segment.first_output = 0;
  outputs.clear();
  logged = 0;
}

}  // namespace weir::model
