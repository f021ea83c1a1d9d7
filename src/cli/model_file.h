// The TOML file of `weir serve --config`: a table for each model, whose keys are its flags.
#pragma once

#include <filesystem>
#include <vector>

#include "server/models/spec.h"

namespace weir::cli {

/// In the file's order. Each starts from `common`. A relative path is from the file's folder. A
/// fault is thrown with its line.
std::vector<server::ModelSpec> read_model_file(const std::filesystem::path& path,
                                               const server::ModelSpec& common);

}  // namespace weir::cli
