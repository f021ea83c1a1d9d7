find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(nlohmann_json REQUIRED)

weir_layer(hub
  USES base checkpoint os
  LIBRARIES CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json
  SOURCES blob.cpp cache.cpp http.cpp hub.cpp id.cpp inspector.cpp listing.cpp remote.cpp
          selection.cpp settings.cpp snapshot.cpp transfer.cpp)
