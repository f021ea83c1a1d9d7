// Which of a folder's safetensors files hold its model.
#pragma once

#include <filesystem>

#include "checkpoint/safetensors/container.h"
#include "os/model_files.h"

namespace weir::checkpoint {

/// The tensors of the index's shards or of model.safetensors, and of any side shards.
/// `named`, unless it is empty, is the safetensors file that the user named.
StoredTensors read_tensors(const std::filesystem::path& folder, const std::filesystem::path& named,
                           ModelFiles& files);

}  // namespace weir::checkpoint
