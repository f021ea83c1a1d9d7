weir_layer(cuda
  USES base cpu ops
  LIBRARIES ${CMAKE_DL_LIBS}
  SOURCES
    context.cpp
    cublas.cpp
    device.cpp
    gpu.cpp
    image.cpp
    mixers.cpp
    packing.cpp
    pager.cpp
    products.cpp
    prompt_products.cpp
    queue.cpp
    sampler.cpp
    page_pool.cpp
    autotune_cache.cpp)

# The host's code needs no toolkit. Only the kernels' image does, and without one the program says so.
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
weir_cuda_image(image kernels/module.cu)
if(image)
  # ccache does not cache a file that includes another by .incbin, so the image is never stale.
  set_source_files_properties(image.cpp PROPERTIES
    COMPILE_DEFINITIONS WEIR_CUDA_IMAGE="${image}" OBJECT_DEPENDS ${image})
endif()
