weir_layer(ops
  USES base weights
  SOURCES conformance.cpp device.cpp timed_device.cpp)
