#pragma once

#include <filesystem>

#include "checkpoint/gguf/container.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint::gguf {

/// The tower of the `mmproj` file that lies beside a model's GGUF and fits it.
FoundTower find_tower(const std::filesystem::path& model, const Contents& contents,
                      const Config& text);

}  // namespace weir::checkpoint::gguf
