weir_layer(cpu
  USES base ops
  LIBRARIES Threads::Threads
  SOURCES
    attention.cpp
    ceilings.cpp
    delta.cpp
    device.cpp
    feed_forward.cpp
    imported_layout.cpp
    layout.cpp
    processor.cpp
    products.cpp
    sampler.cpp
    thread_pool.cpp
    kernels/kernels.cpp
    scalar/kernels.cpp)

# Only these files may use more than the baseline instructions. They are always optimised, so that no
# inline function of another header leaves a copy here for the linker to choose.
function(weir_instruction_set folder)
  # Two files, since in one GCC would reach its limit of growth and stop inlining.
  set(sources ${folder}/kernels.cpp ${folder}/imported.cpp)
  target_sources(weir_cpu PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-O2;${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  weir_instruction_set(avx2 -mavx2 -mfma -mf16c)
  weir_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
endif()
