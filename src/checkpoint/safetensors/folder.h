#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/checkpoint.h"

namespace weir::checkpoint {

/// Opens a folder as transformers saves one: config.json and safetensors, single or sharded.
/// `weights`, unless it is empty, is the safetensors file that the user named.
std::unique_ptr<Checkpoint> open_folder(const std::filesystem::path& folder,
                                        const std::filesystem::path& weights, ModelFiles& files);

}  // namespace weir::checkpoint
