// The only file that nvcc compiles. It becomes the image that the driver loads.

#include "cuda/kernels/all.h"

namespace weir::cuda::kernels {

/// Elsewhere, fewer of the narrow kernels' blocks fit the shared memory, so each gets more
/// registers.
constexpr int resident(int blocks, [[maybe_unused]] int shared) {
#if __CUDA_ARCH__ != 900
  if (shared == portable_shared_bytes) return blocks > 1 ? blocks - 1 : 1;
#endif
  return blocks;
}

#define WEIR_ENTRY(name, Args, warps, blocks, shared, ...)                                  \
  extern "C" __global__ void __launch_bounds__((warps)*warp_size, resident(blocks, shared)) \
      weir_##name(const __grid_constant__ Args args) {                                      \
    __VA_ARGS__(args);                                                                      \
  }
WEIR_PORTABLE_KERNELS(WEIR_ENTRY)
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
WEIR_SM90_KERNELS(WEIR_ENTRY)
#endif

#define WEIR_FITS(name, Args, warps, blocks, shared, ...) \
  static_assert((shared) <= portable_shared_bytes);
WEIR_PORTABLE_KERNELS(WEIR_FITS)

}  // namespace weir::cuda::kernels

#include "cuda/kernels/driver_check.cuh"
