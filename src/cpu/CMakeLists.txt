weir_layer(cpu
  ONE_BY_ONE # What GCC inlines here must not depend on a batch.
  USES base ops os
  LIBRARIES Threads::Threads
  SOURCES
    ceilings.cpp
    device.cpp
    formats/coded_layout.cpp
    formats/floats.cpp
    formats/imported.cpp
    formats/layout.cpp
    formats/packed_matrix.cpp
    formats/rotated.cpp
    kernels/kernels.cpp
    ops/attention.cpp
    ops/delta.cpp
    ops/expert_cache.cpp
    ops/feed_forward.cpp
    ops/indexer.cpp
    ops/ngrams.cpp
    ops/products.cpp
    ops/rowwise.cpp
    ops/sampler.cpp
    ops/streams.cpp
    reference/kernels.cpp
    runtime/arena.cpp
    runtime/processor.cpp
    runtime/thread_pool.cpp
    runtime/topology.cpp
    runtime/turns.cpp)

target_compile_definitions(weir_cpu PUBLIC $<$<CONFIG:Sanitize>:WEIR_SANITIZED>)

# Only these files may use more than the baseline instructions. They are always optimised, so that no
# inline function of another header leaves a copy here for the linker to choose.
function(weir_kernels)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "FLAGS")
  target_sources(weir_cpu PRIVATE ${arg_UNPARSED_ARGUMENTS})
  set_source_files_properties(${arg_UNPARSED_ARGUMENTS} PROPERTIES COMPILE_OPTIONS "-O2;${arg_FLAGS};${interleave};${flatten}")
endfunction()

# On x86, GCC does not interleave independent chains of instructions unless it is asked to.
set(interleave "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>" "$<$<CXX_COMPILER_ID:GNU>:-fsched-pressure>")

# Clang's `flatten` inlines only one level of calls.
set(flatten "$<$<AND:$<CXX_COMPILER_ID:Clang,AppleClang>,$<NOT:$<CONFIG:Sanitize>>>:-mllvm=-inline-threshold=20000>")

# A whole set takes two files, since in one GCC would reach its limit of growth and stop inlining.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  weir_kernels(isa/avx2/kernels.cpp isa/avx2/bytes.cpp FLAGS -mavx2 -mfma -mf16c)
  weir_kernels(isa/avx2/vnni.cpp FLAGS -mavx2 -mfma -mf16c -mavxvnni)
  weir_kernels(isa/avx512/kernels.cpp isa/avx512/bytes.cpp
    FLAGS -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
else()
  weir_kernels(isa/neon/kernels.cpp isa/neon/bytes.cpp)
  set(arm -march=armv8.2-a)
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang) # zig's driver takes no such name.
    set(arm -mcpu=generic)
  endif()
  weir_kernels(isa/neon/dotprod.cpp FLAGS ${arm}+dotprod)
  weir_kernels(isa/neon/i8mm.cpp FLAGS ${arm}+dotprod+i8mm)
endif()
