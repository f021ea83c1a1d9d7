weir_layer(planner
  USES engine model
  SOURCES explain.cpp plan.cpp sizes.cpp)
