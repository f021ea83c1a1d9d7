weir_layer(base
  SOURCES
    error.cpp
    format.cpp
    hash.cpp
    image.cpp
    math.cpp
    options.cpp
    preparation.cpp
    request.cpp
    search.cpp
    utf8.cpp)

find_path(WEIR_XXHASH_HEADERS xxhash.h REQUIRED)
# Searched last, so that a cross compiler takes nothing else from the host's headers.
set_source_files_properties(hash.cpp PROPERTIES COMPILE_OPTIONS -idirafter${WEIR_XXHASH_HEADERS})
