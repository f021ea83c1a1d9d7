weir_layer(cuda
  USES base cpu ops os
  SOURCES
    context.cpp
    cublas.cpp
    device.cpp
    encoder.cpp
    expert_table.cpp
    gpu.cpp
    image.cpp
    mixers.cpp
    multiplier.cpp
    offload.cpp
    packing.cpp
    page_pool.cpp
    pager.cpp
    products.cpp
    queue.cpp
    sampler.cpp
    self_check.cpp
    streams.cpp)

# The host's code needs no toolkit. Only the kernels' image does, and without one the program says so.
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
weir_cuda_image(image kernels/module.cu)
if(image)
  # ccache does not cache a file that includes another by .incbin, so the image is never stale.
  weir_cuda_toolkit(toolkit)
  set_source_files_properties(image.cpp PROPERTIES OBJECT_DEPENDS ${image}
    COMPILE_DEFINITIONS "WEIR_CUDA_IMAGE=\"${image}\";WEIR_CUDA_TOOLKIT=${toolkit}")
endif()
