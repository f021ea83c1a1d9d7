#pragma once

#include <memory>

#include "cpu/kernels/kernels.h"
#include "ops/device.h"

namespace weir::cpu {

/// The operations on this processor. The results' bits depend on neither argument.
std::unique_ptr<ops::Device> make_device(const Kernels& kernels, int threads);

}  // namespace weir::cpu
