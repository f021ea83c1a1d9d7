#pragma once

#include <filesystem>

#include "checkpoint/gguf/container.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint::gguf {

/// The vision encoder of the `mmproj` file that lies beside a model's GGUF and fits it.
FoundVision find_vision(const std::filesystem::path& model, const Contents& contents,
                        const Config& text, ModelFiles& files);

}  // namespace weir::checkpoint::gguf
