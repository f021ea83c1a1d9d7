cmake_minimum_required(VERSION 3.25)
project(weir VERSION 0.1.0 LANGUAGES CXX)

option(WEIR_CORE_ONLY "Build only the layers that need no compiled third-party library" OFF)
option(WEIR_PARTIAL "Leave out CSV, GIF and BMP, and the web page if their libraries are missing" OFF)
option(WEIR_PYTHON "Build the Python module" OFF)
option(WEIR_TESTS "Build the tests" OFF)
option(WEIR_FUZZ "Link the fuzz targets with libFuzzer" OFF)
option(WEIR_UNITY "Compile a layer's sources in batches, which read their headers once" ON)
option(WEIR_WERROR "Treat warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

if(WEIR_TESTS)
  enable_testing()
  include(cmake/googletest.cmake)
endif()

if(NOT WEIR_CORE_ONLY)
  find_package(PkgConfig REQUIRED)
endif()

# From the bottom up. Each layer's own CMakeLists.txt names the layers that it may use.
weir_add_layers(base os json weights checkpoint ops cpu model engine planner quantiser cuda)

if(NOT WEIR_CORE_ONLY)
  weir_add_layers(charset text jinja grammar chat image decide hub)
  weir_add_layers(api tools server cli) # The library, and its front ends.
  if(WEIR_PYTHON)
    add_subdirectory(python)
  endif()
  add_subdirectory(packaging)
endif()

if(WEIR_TESTS AND NOT WEIR_CORE_ONLY)
  add_subdirectory(bench)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/probes)
endif()
