add_library(instruction_sets STATIC ../support/instruction_sets.cpp)
target_include_directories(instruction_sets PUBLIC ..)
target_link_libraries(instruction_sets PUBLIC weir_cpu)
target_compile_definitions(instruction_sets PRIVATE WEIR_CROSS_BUILD=$<BOOL:${CMAKE_CROSSCOMPILING}>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(emulations ../support/emulated_avx512.cpp ../support/emulated_avx_vnni.cpp)
  target_sources(instruction_sets PRIVATE ${emulations})
  set_source_files_properties(${emulations} PROPERTIES COMPILE_OPTIONS
                              "-O1;-fno-sanitize=all;-mavx2;-mfma;-mf16c;-Wno-psabi;-Wno-ignored-attributes;-Wno-unused-function")
endif()

weir_layer_test(cpu
  LIBRARIES instruction_sets
  SOURCES arena_test.cpp imported_test.cpp kernels_test.cpp linear_test.cpp many_cores_test.cpp mixers_test.cpp
          rowwise_test.cpp sampler_test.cpp thread_pool_test.cpp)
