#pragma once

#include <filesystem>

#include "checkpoint/config.h"
#include "checkpoint/json_file.h"

namespace weir::checkpoint {

/// Sets what a folder's model is for, and its pooling. Throws if Weir cannot use it so.
/// `json` is its config.json.
void read_purpose(const std::filesystem::path& folder, const Cursor& json, Config& config);

}  // namespace weir::checkpoint
