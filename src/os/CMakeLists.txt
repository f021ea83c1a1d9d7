weir_layer(os
  USES base
  SOURCES file.cpp model_files.cpp paths.cpp system.cpp)
