weir_layer(weights
  USES base
  SOURCES coded_source.cpp rotated_source.cpp)
