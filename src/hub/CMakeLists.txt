find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

weir_layer(hub
  USES base checkpoint json os
  LIBRARIES CURL::libcurl OpenSSL::Crypto
  SOURCES blob.cpp cache.cpp http.cpp hub.cpp id.cpp inspector.cpp listing.cpp remote.cpp
          removal.cpp selection.cpp settings.cpp snapshot.cpp transfer.cpp)
