// The real kernels, compiled for the host.

#include "stand_in/kernels.h"

#include "cuda/kernels/all.h"

void weir::stand_in::run_kernel(cuda::KernelId id, const void* args) {
  using namespace cuda;
  using namespace cuda::kernels;
  switch (id) {
#define WEIR_CASE(name, Args, warps, blocks, shared, ...) \
  case KernelId::name: return __VA_ARGS__(*static_cast<const Args*>(args));
    WEIR_CUDA_KERNELS(WEIR_CASE)
  }
}
