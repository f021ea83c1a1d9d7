weir_layer(model
  USES base checkpoint ops
  SOURCES
    decoder.cpp
    footprint.cpp
    label_head.cpp
    shapes.cpp
    step.cpp
    weights.cpp)
