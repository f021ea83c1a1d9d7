#pragma once

#include <filesystem>

#include "checkpoint/safetensors/quantised.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint {

/// A number for each colour, or one for them all. An absent field changes nothing.
void read_channels(const Cursor& field, std::array<float, 3>& values);

/// The vision encoder among a folder's tensors, under any prefix that ends in "visual.". `json` is
/// its config.json, and `text` what was read from that.
FoundVision find_vision(const std::filesystem::path& folder, const Cursor& json, const Config& text,
                        const StoredTensors& tensors, const Quantisation& quantisation);

/// A list of blocks, as VisionConfig::deepstack.
std::vector<int> read_deepstack(const Cursor& field);

}  // namespace weir::checkpoint
