#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/checkpoint.h"

namespace weir::checkpoint::calibrated {

bool is_in(const std::filesystem::path& folder);

std::unique_ptr<Checkpoint> open(const std::filesystem::path& folder, ModelFiles& files);

}  // namespace weir::checkpoint::calibrated
