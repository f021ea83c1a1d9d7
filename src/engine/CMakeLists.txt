weir_layer(engine
  USES base model ops
  LIBRARIES Threads::Threads
  SOURCES draw_policy.cpp memory_plan.cpp scheduler.cpp sequence.cpp worker.cpp)
