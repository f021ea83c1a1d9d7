#pragma once

#include <filesystem>
#include <optional>

#include "checkpoint/drafter.h"

namespace weir::checkpoint {

/// Nothing unless the folder's config.json is a DFlash drafter's.
std::optional<DraftHead> open_dflash_folder(const std::filesystem::path& folder, ModelFiles& files);

}  // namespace weir::checkpoint
