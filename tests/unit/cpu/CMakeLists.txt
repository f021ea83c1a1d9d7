add_library(instruction_sets STATIC ../support/instruction_sets.cpp)
target_include_directories(instruction_sets PUBLIC ..)
target_link_libraries(instruction_sets PUBLIC weir_cpu)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(instruction_sets PRIVATE ../support/emulated_avx512.cpp)
  set_source_files_properties(../support/emulated_avx512.cpp PROPERTIES COMPILE_OPTIONS
                              "-O1;-fno-sanitize=all;-mavx2;-mfma;-mf16c;-Wno-psabi;-Wno-ignored-attributes;-Wno-unused-function")
endif()

weir_layer_test(cpu
  LIBRARIES instruction_sets
  SOURCES imported_test.cpp kernels_test.cpp linear_test.cpp mixers_test.cpp sampler_test.cpp thread_pool_test.cpp)
