#pragma once

#include <span>
#include <string>

#include "cuda/queue.h"
#include "ops/conformance.h"

namespace weir::cuda {

/// Holds a device, whose queue this is, to its host. Empty if all is well. Otherwise it names the
/// kernels of the first case that goes wrong, less those that an earlier case has cleared.
std::string self_check(std::span<const ops::ConformanceCase> cases, ops::Device& device,
                       Queue& queue);

}  // namespace weir::cuda
