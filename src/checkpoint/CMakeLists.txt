find_package(nlohmann_json 3.11 REQUIRED)

weir_layer(checkpoint
  USES base
  LIBRARIES nlohmann_json::nlohmann_json
  SOURCES catalogue.cpp checkpoint.cpp config.cpp config_json.cpp float_matrix.cpp folder.cpp
          json.cpp random.cpp safetensors.cpp tensors.cpp text_files.cpp)

# Every weight passes through these files' loops, which GCC vectorises only at -O3.
set_source_files_properties(float_matrix.cpp random.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
