weir_layer(weights
  USES base
  SOURCES coded_source.cpp input_rotation.cpp rotated_source.cpp views.cpp)
set_source_files_properties(input_rotation.cpp PROPERTIES COMPILE_OPTIONS -O3) # To be vectorised.
