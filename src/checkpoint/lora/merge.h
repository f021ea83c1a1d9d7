#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/checkpoint.h"

namespace weir::checkpoint::lora {

/// The checkpoint with an adapter merged into its weights as they are read. `path` is a PEFT
/// folder, one of its files, or a GGUF. A quantised matrix that it changes is then plain floats.
std::unique_ptr<Checkpoint> merge(std::unique_ptr<Checkpoint> checkpoint,
                                  const std::filesystem::path& path, float scale,
                                  ModelFiles& files);

}  // namespace weir::checkpoint::lora
