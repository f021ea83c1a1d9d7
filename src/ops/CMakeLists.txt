weir_layer(ops
  USES base
  SOURCES device.cpp)
