if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR CMAKE_CROSSCOMPILING)
  message(STATUS "The CUDA tests are left out: the stand-in's fibres are written for x86-64 Linux")
  return()
endif()

# build/stand-in/libcuda.so.1. Its own ptx.h comes before the real one. It changes stacks, which the
# sanitizers cannot follow, and it checks the kernels' accesses itself.
add_library(stand_in SHARED stand_in/barriers.cpp stand_in/driver.cpp stand_in/kernels.cpp
                            stand_in/machine.cpp)
target_include_directories(stand_in PUBLIC . ${PROJECT_SOURCE_DIR}/include
                                           ${PROJECT_SOURCE_DIR}/src)
target_compile_options(stand_in PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR}/stand_in -Wno-unknown-pragmas
                                PRIVATE -fno-sanitize=all -fno-strict-aliasing)
set_source_files_properties(stand_in/kernels.cpp PROPERTIES
  COMPILE_OPTIONS "-O1;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>") # Unrolling is for nvcc.
set_source_files_properties(stand_in/machine.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_options(stand_in PRIVATE -Wl,-Bsymbolic-functions)
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

# Beside it, libcublasLt.so.13.
add_library(stand_in_cublas SHARED stand_in/cublas.cpp)
target_link_libraries(stand_in_cublas PRIVATE stand_in)
target_compile_options(stand_in_cublas PRIVATE -fno-sanitize=all -fno-strict-aliasing)
set_target_properties(stand_in_cublas PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

add_library(gpu_checks STATIC checks.cpp timed_model.cpp)
target_include_directories(gpu_checks PRIVATE ..)
target_compile_options(gpu_checks PUBLIC -O1)
target_link_libraries(gpu_checks PUBLIC weir_cuda weir_model)

# scripts/gpu-check builds this by itself, on a host that lacks the libraries.
add_executable(gpu_check gpu_check.cpp)
target_include_directories(gpu_check PRIVATE ..)
target_link_libraries(gpu_check PRIVATE gpu_checks)

weir_layer_test(cuda LIBRARIES gpu_checks stand_in SOURCES device_test.cpp)
set_source_files_properties(device_test.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
add_dependencies(cuda_test stand_in_cublas)
target_compile_definitions(cuda_test PRIVATE
  WEIR_STAND_IN="$<TARGET_SONAME_FILE:stand_in>"
  WEIR_STAND_IN_CUBLAS="$<TARGET_SONAME_FILE:stand_in_cublas>")
