# gpu_check alone, for a host that has a compiler, CMake and nvcc, and no library at all.
cmake_minimum_required(VERSION 3.20)
project(weir_gpu_check LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../..)
set(src ${PROJECT_SOURCE_DIR}/src)
set(WEIR_CORE_ONLY ON)
include(${PROJECT_SOURCE_DIR}/cmake/toolchain.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)

# These layers are built without what reads files, which needs xxHash and nlohmann's JSON. The
# linker drops the functions that would call it.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
file(GLOB base ${src}/base/*.cpp)
list(FILTER base EXCLUDE REGEX "/hash.cpp$")
weir_layer(base SOURCES ${base})
set(random catalogue config decision decision_formats drafter random rope tensors vision)
list(TRANSFORM random REPLACE ".+" "${src}/checkpoint/\\0.cpp")
foreach(layer os weights)
  add_subdirectory(${src}/${layer} ${layer})
endforeach()
weir_layer(checkpoint USES base os weights SOURCES ${random})
target_compile_options(weir_checkpoint PRIVATE -O3 -fno-trapping-math)

foreach(layer ops cpu model cuda)
  add_subdirectory(${src}/${layer} ${layer})
endforeach()

add_executable(gpu_check ../checks.cpp ../gpu_check.cpp ../timed_model.cpp)
target_include_directories(gpu_check PRIVATE ../..)
target_link_libraries(gpu_check PRIVATE weir_cuda weir_model)
