# libFuzzer targets, built by the `asan` preset and run by tests/python/test_fuzz.py.

add_custom_target(fuzzers)

# weir_fuzzer(NAME LAYER) builds NAME.cpp to fuzzers/NAME.
function(weir_fuzzer name layer)
  if(WEIR_FUZZ)
    add_executable(${name}_fuzzer ${name}.cpp)
    set_target_properties(${name}_fuzzer PROPERTIES
      OUTPUT_NAME ${name}
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}.cpp) # So that it is still compiled and linted.
  endif()
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_fuzzer PRIVATE weir_${layer})
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

weir_fuzzer(gguf checkpoint)
weir_fuzzer(safetensors checkpoint)
weir_fuzzer(jinja text)
weir_fuzzer(tokenizer text)
weir_fuzzer(tool_parser chat)
weir_fuzzer(schema text)
weir_fuzzer(multipart server)
weir_fuzzer(image image)
