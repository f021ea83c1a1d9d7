// The vision encoder in a quantised copy. It is kept unrounded, as it is loaded only for an image.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/json_file.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint::calibrated {

constexpr std::string_view vision_file = "vision.safetensors";

/// Calls visit(key, field, most) for each whole number of the manifest's "vision" section.
template <class SomeConfig, class Visit>
void for_each_vision_size(SomeConfig& config, const Visit& visit) {
  visit("depth", config.depth, max_layers);
  visit("width", config.width, max_width);
  visit("heads", config.heads, max_heads);
  visit("ffn_width", config.ffn_width, max_width);
  visit("output_width", config.output_width, max_width);
  visit("table_side", config.table_side, 1 << 11);
  visit("least_pixels", config.min_pixels, max_vision_pixels);
  visit("most_pixels", config.max_pixels, max_vision_pixels);
}

/// A tensor of that file, in the type that holds its source exactly. A vector is one row.
struct VisionTensor {
  std::string name;
  Source source;

  std::string_view type() const;  ///< As safetensors spells it.
  std::vector<std::byte> bytes() const;
};

/// None if the checkpoint has no vision encoder.
std::vector<VisionTensor> vision_tensors(const Checkpoint& checkpoint);

/// `section` is the manifest's "vision", which may be absent.
FoundVision read_vision(const std::filesystem::path& folder, const Cursor& section,
                        const Config& text, ModelFiles& files);

}  // namespace weir::checkpoint::calibrated
