#pragma once

#include "cuda/kernels/list.h"

namespace weir::stand_in {

/// One thread of a kernel.
void run_kernel(cuda::KernelId id, const void* args);

}  // namespace weir::stand_in
