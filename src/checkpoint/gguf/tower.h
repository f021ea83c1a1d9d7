#pragma once

#include <filesystem>

#include "checkpoint/vision.h"

namespace weir::checkpoint::gguf {

/// The tower of the `mmproj` file that lies beside a model's GGUF and fits it.
FoundTower find_tower(const std::filesystem::path& model, const Config& text, ModelFiles& files);

}  // namespace weir::checkpoint::gguf
