weir_layer(model
  USES base checkpoint ops
  SOURCES decoder.cpp footprint.cpp shapes.cpp weights.cpp)
