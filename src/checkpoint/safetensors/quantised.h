// The quantised formats of safetensors checkpoints. They mix within a checkpoint, and its lists of
// exceptions are not reliable, so a module's own tensors decide how it is read.
#pragma once

#include <string>

#include "checkpoint/safetensors/container.h"
#include "checkpoint/safetensors/quantisation.h"

namespace weir::checkpoint {

/// The weights of a linear module, in floats or in any quantised format.
Source linear_weights(const StoredTensors& tensors, const Quantisation& quantisation,
                      const std::string& name, int rows, int columns);

}  // namespace weir::checkpoint
