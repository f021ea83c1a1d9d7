weir_layer(ops
  USES base
  SOURCES device.cpp timed_device.cpp)
