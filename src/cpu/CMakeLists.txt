weir_layer(cpu
  ONE_BY_ONE # What GCC inlines here must not depend on a batch.
  USES base ops os
  LIBRARIES Threads::Threads
  SOURCES
    arena.cpp
    attention.cpp
    ceilings.cpp
    delta.cpp
    device.cpp
    feed_forward.cpp
    imported_layout.cpp
    layout.cpp
    processor.cpp
    products.cpp
    rowwise.cpp
    sampler.cpp
    thread_pool.cpp
    kernels/kernels.cpp
    scalar/kernels.cpp)

target_compile_definitions(weir_cpu PUBLIC $<$<CONFIG:Sanitize>:WEIR_SANITIZED>)

# Only these files may use more than the baseline instructions. They are always optimised, so that no
# inline function of another header leaves a copy here for the linker to choose.
function(weir_kernels)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "FLAGS")
  target_sources(weir_cpu PRIVATE ${arg_UNPARSED_ARGUMENTS})
  set_source_files_properties(${arg_UNPARSED_ARGUMENTS} PROPERTIES COMPILE_OPTIONS "-O2;${arg_FLAGS}")
endfunction()

# A whole set takes two files, since in one GCC would reach its limit of growth and stop inlining.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  weir_kernels(avx2/kernels.cpp avx2/imported.cpp FLAGS -mavx2 -mfma -mf16c)
  weir_kernels(avx2/vnni.cpp FLAGS -mavx2 -mfma -mf16c -mavxvnni)
  weir_kernels(avx512/kernels.cpp avx512/imported.cpp
    FLAGS -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
else()
  weir_kernels(neon/kernels.cpp neon/imported.cpp)
  weir_kernels(neon/dotprod.cpp FLAGS -march=armv8.2-a+dotprod)
  weir_kernels(neon/i8mm.cpp FLAGS -march=armv8.2-a+dotprod+i8mm)
endif()
