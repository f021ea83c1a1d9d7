// The only file that nvcc compiles. It becomes the image that the driver loads.

#include "cuda/kernels/all.h"

namespace weir::cuda::kernels {

#define WEIR_ENTRY(name, Args, warps, blocks, shared, ...)                                    \
  static_assert((shared) <= 99 << 10, "sm_86 and sm_120 give a block no more shared memory"); \
  extern "C" __global__ void __launch_bounds__((warps)*warp_size, blocks)                     \
      weir_##name(const __grid_constant__ Args args) {                                        \
    __VA_ARGS__(args);                                                                        \
  }
WEIR_CUDA_KERNELS(WEIR_ENTRY)

}  // namespace weir::cuda::kernels

#include "cuda/kernels/driver_check.cuh"
