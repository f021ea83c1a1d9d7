weir_layer(ops
  USES base weights
  SOURCES conformance.cpp device.cpp random_matrix.cpp timed_device.cpp)
