#pragma once

#include "cpu/kernels/kernels.h"
#include "weir/ceilings.h"

namespace weir::cpu {

/// Each figure is the best of several passes, on the same pool and pages as the operations use.
Ceilings measure_ceilings(const Kernels& kernels, int threads);

}  // namespace weir::cpu
