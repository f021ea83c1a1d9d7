// The quantised formats of safetensors checkpoints. They mix within a checkpoint, and its lists of
// exceptions are not reliable, so a module's own tensors decide how it is read.
#pragma once

#include <filesystem>
#include <string>

#include "checkpoint/safetensors/container.h"
#include "checkpoint/safetensors/json.h"

namespace weir::checkpoint {

/// What the tensors cannot tell.
struct Quantisation {
  int gptq_zero_bias = 1;  ///< GPTQ's first format stores each zero point less one.
};

/// Throws if config.json, or a file beside it, declares a method that Weir would misread.
Quantisation read_quantisation(const Json& config, const std::filesystem::path& folder);

/// The weights of a linear module, in floats or in any quantised format.
Source linear_weights(const StoredTensors& tensors, const Quantisation& quantisation,
                      const std::string& name, int rows, int columns);

}  // namespace weir::checkpoint
