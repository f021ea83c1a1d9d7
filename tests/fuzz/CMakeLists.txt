# libFuzzer targets, built by the `asan` preset and run by tests/python/test_fuzz.py.

add_custom_target(fuzzers)

add_library(json_mutator OBJECT json_mutator.cpp)
find_package(ZLIB REQUIRED)

# weir_fuzzer(NAME TARGET...) builds NAME.cpp to fuzzers/NAME.
function(weir_fuzzer name)
  if(WEIR_FUZZ)
    add_executable(${name}_fuzzer ${name}.cpp)
    set_target_properties(${name}_fuzzer PROPERTIES
      OUTPUT_NAME ${name}
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}.cpp) # So that it is still compiled and linted.
  endif()
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests
                                                    ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

weir_fuzzer(adapter weir_checkpoint json_mutator)
weir_fuzzer(cache weir_engine)
weir_fuzzer(config weir_engine weir_cpu json_mutator)
weir_fuzzer(folder weir_checkpoint json_mutator)
weir_fuzzer(gguf weir_checkpoint)
weir_fuzzer(hub weir_hub json_mutator)
weir_fuzzer(image weir_image ZLIB::ZLIB)
weir_fuzzer(jinja weir_jinja)
weir_fuzzer(multipart weir_server json_mutator)
weir_fuzzer(request weir_server json_mutator)
weir_fuzzer(rows weir_cli)
weir_fuzzer(schema weir_grammar json_mutator)
weir_fuzzer(settings weir_cli json_mutator)
weir_fuzzer(tokenizer weir_text json_mutator)
weir_fuzzer(tool_parser weir_chat)
