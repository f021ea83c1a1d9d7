weir_layer(base
  SOURCES
    coded_source.cpp
    decision_formats.cpp
    file.cpp
    file_names.cpp
    format.cpp
    hash.cpp
    image.cpp
    json_text.cpp
    math.cpp
    model_files.cpp
    options.cpp
    request.cpp
    rotated_source.cpp
    system.cpp
    encoding.cpp
    paths.cpp)

find_path(WEIR_XXHASH_HEADERS xxhash.h REQUIRED)
# Searched last, so that a cross compiler takes nothing else from the host's headers.
set_source_files_properties(hash.cpp PROPERTIES COMPILE_OPTIONS -idirafter${WEIR_XXHASH_HEADERS})
