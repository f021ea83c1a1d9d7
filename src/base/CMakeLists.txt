weir_layer(base
  SOURCES coded_source.cpp file.cpp format.cpp math.cpp options.cpp rotated_source.cpp request.cpp system.cpp)
