// The kernels' image, as a part of the program.

#include "cuda/image.h"

#ifdef WEIR_CUDA_IMAGE

// clang-format off
asm(".pushsection .rodata\n"
    ".balign 64\n"
    "weir_cuda_image:\n"
    ".incbin \"" WEIR_CUDA_IMAGE "\"\n"
    "weir_cuda_image_end:\n"
    ".popsection");
// clang-format on

extern "C" [[gnu::visibility("hidden")]] const std::byte weir_cuda_image[];
extern "C" [[gnu::visibility("hidden")]] const std::byte weir_cuda_image_end[];

weir::cuda::Image weir::cuda::built_image() {
  return {{weir_cuda_image, weir_cuda_image_end}, WEIR_CUDA_TOOLKIT};
}

#else

weir::cuda::Image weir::cuda::built_image() { return {}; }

#endif
