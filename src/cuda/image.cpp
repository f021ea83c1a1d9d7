// The kernels' image, as a part of the program.

#include "cuda/image.h"

#ifdef WEIR_CUDA_IMAGE

#include "os/embed.h"

WEIR_EMBED(weir_cuda_image, WEIR_CUDA_IMAGE);

weir::cuda::Image weir::cuda::built_image() {
  return {std::as_bytes(std::span(embedded(weir_cuda_image))), WEIR_CUDA_TOOLKIT};
}

#else

weir::cuda::Image weir::cuda::built_image() { return {}; }

#endif
