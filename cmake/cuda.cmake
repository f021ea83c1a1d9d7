# Compiles the CUDA kernels to one image. CMake's own support for CUDA is not needed for that.

set(WEIR_CUDA_ARCHITECTURES native CACHE STRING
    "The GPUs to compile kernels for, such as 80;90;120. native is this machine's, if it has any")
set(WEIR_CUDA_IMAGE "" CACHE FILEPATH "The kernels as another build compiled them, with WEIR_NVCC")
find_program(WEIR_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)

function(weir_native_architectures out)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE text RESULT_VARIABLE status ERROR_QUIET)
  set(found)
  if(status EQUAL 0)
    string(REPLACE "." "" text "${text}")
    string(REGEX MATCHALL "[0-9]+" found "${text}")
    list(FILTER found EXCLUDE REGEX "^[1-7][0-9]$") # Too old.
  endif()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

# Sets `out` to nvcc's major version.
function(weir_cuda_toolkit out)
  execute_process(COMMAND ${WEIR_NVCC} --version OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "release ([0-9]+)" text "${text}")
  set(${out} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

# Sets `out` to the image's path, or to nothing if there is no GPU to compile for.
function(weir_cuda_image out source)
  set(${out} "${WEIR_CUDA_IMAGE}" PARENT_SCOPE)
  if(WEIR_CUDA_IMAGE)
    return()
  endif()
  set(named ${WEIR_CUDA_ARCHITECTURES})
  list(REMOVE_ITEM named native)
  set(architectures ${named})
  if(native IN_LIST WEIR_CUDA_ARCHITECTURES AND NOT CMAKE_CROSSCOMPILING)
    weir_native_architectures(native)
    list(APPEND architectures ${native})
  endif()
  if(named AND NOT WEIR_NVCC)
    message(FATAL_ERROR "WEIR_CUDA_ARCHITECTURES needs nvcc: put it on PATH, or set WEIR_NVCC")
  elseif(NOT architectures OR NOT WEIR_NVCC)
    message(STATUS "CUDA kernels: none, for want of a GPU or of nvcc")
    return()
  endif()
  list(REMOVE_DUPLICATES architectures)
  list(SORT architectures COMPARE NATURAL)
  message(STATUS "CUDA kernels: ${architectures}")

  # Any other GPU compiles PTX at start. That only runs forwards, so it is the earliest one's.
  list(GET architectures 0 first)
  set(flags --threads=0 -gencode=arch=compute_${first},code=compute_${first})
  list(TRANSFORM architectures REPLACE "^90$" 90a) # With wgmma.
  foreach(architecture IN LISTS architectures)
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  # A spill to local memory is a warning, and so with WEIR_WERROR it fails the build.
  list(APPEND flags -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  if(WEIR_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()

  set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  add_custom_command(OUTPUT ${image}
    COMMAND ${WEIR_NVCC} --fatbin -std=c++20 --expt-relaxed-constexpr --fmad=false ${flags}
            -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
            -MD -MF ${image}.d -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${image}.d
    COMMENT "Compiling the CUDA kernels for ${architectures}"
    VERBATIM)
  set(${out} ${image} PARENT_SCOPE)
endfunction()
