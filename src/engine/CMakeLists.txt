weir_layer(engine
  USES base model ops
  LIBRARIES Threads::Threads
  SOURCES
    cache/disk.cpp
    cache/eviction.cpp
    cache/fingerprint.cpp
    cache/folder.cpp
    cache/hash.cpp
    cache/memory.cpp
    cache/placement.cpp
    cache/state_cache.cpp
    cache/tree.cpp
    draw_policy.cpp
    memory_plan.cpp
    pacer.cpp
    scheduler.cpp
    sequence.cpp
    worker.cpp)

find_path(WEIR_XXHASH_HEADERS xxhash.h REQUIRED)
# Searched last, so that a cross compiler takes nothing else from the host's headers.
set_source_files_properties(cache/hash.cpp PROPERTIES COMPILE_OPTIONS -idirafter${WEIR_XXHASH_HEADERS})
