find_package(nlohmann_json 3.11 REQUIRED)

weir_layer(json
  USES base
  LIBRARIES nlohmann_json::nlohmann_json
  SOURCES cursor.cpp json.cpp parse.cpp)
