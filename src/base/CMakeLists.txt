weir_layer(base
  SOURCES file.cpp format.cpp math.cpp)
