// Matrices that files hold as some rows of a larger one.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/tensors.h"
#include "weights/views.h"

namespace weir::checkpoint {

struct FusedPart {
  std::string module;  ///< transformers' name for the whole.
  int rows;            ///< Of the whole.
  IndexMap row_of;
};

/// Where transformers keeps this matrix, if it is not a module of its own: the indexer's two, and
/// Qwen3-Next's inputs to the delta rule, which are grouped by key head.
std::optional<FusedPart> fused_part(const Config& config, const TensorSpec& spec);

}  // namespace weir::checkpoint
