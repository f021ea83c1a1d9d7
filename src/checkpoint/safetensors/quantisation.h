// What config.json declares of a checkpoint's quantisation.
#pragma once

#include <filesystem>

#include "checkpoint/json_file.h"

namespace weir::checkpoint {

/// What the tensors cannot tell.
struct Quantisation {
  int gptq_zero_bias = 1;  ///< GPTQ's first format stores each zero point less one.
};

/// Throws if config.json, or a file beside it, declares a method that Weir would misread.
Quantisation read_quantisation(const Cursor& config, const std::filesystem::path& folder);

}  // namespace weir::checkpoint
