weir_layer(os
  USES base
  SOURCES descriptor.cpp file.cpp model_files.cpp paths.cpp system.cpp)
