# A probe is a small program through which a Python test reaches one layer.

# weir_probe(NAME USES layer... [LIBRARIES target...]) builds NAME.cpp to probes/NAME.
function(weir_probe name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  list(TRANSFORM arg_USES PREPEND weir_)
  add_executable(${name}_probe ${name}.cpp)
  set_target_properties(${name}_probe PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/probes)
  target_compile_options(${name}_probe PRIVATE -O1)
  target_link_libraries(${name}_probe PRIVATE ${arg_USES} ${arg_LIBRARIES})
endfunction()

weir_probe(drafts USES engine cpu)
weir_probe(grammar USES grammar)
weir_probe(hub USES hub)
weir_probe(image USES image)
weir_probe(tensors USES checkpoint)
weir_probe(text USES chat)
weir_probe(logits USES api)
