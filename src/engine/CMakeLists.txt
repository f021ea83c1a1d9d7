weir_layer(engine
  USES base checkpoint model ops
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
    logits_processor.cpp
    image_store.cpp
    memory_plan.cpp
    prefill_budget.cpp
    scheduler.cpp
    sequence.cpp
    speculation/controller.cpp
    speculation/costs.cpp
    speculation/guests.cpp
    speculation/lookup.cpp
    speculation/network.cpp
    speculation/sliced_drafter.cpp
    speculation/small_model.cpp
    speculation/speculator.cpp
    worker.cpp)
