weir_layer(engine
  USES base model ops
  LIBRARIES Threads::Threads
  SOURCES
    cache/disk.cpp
    cache/eviction.cpp
    cache/fingerprint.cpp
    cache/folder.cpp
    cache/memory.cpp
    cache/placement.cpp
    cache/state_cache.cpp
    cache/tree.cpp
    draw_policy.cpp
    image_store.cpp
    memory_plan.cpp
    pacer.cpp
    scheduler.cpp
    sequence.cpp
    worker.cpp)
