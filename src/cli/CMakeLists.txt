find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)

weir_layer(cli
  USES charset line_reader server tools
  LIBRARIES CLI11::CLI11 fmt::fmt tomlplusplus::tomlplusplus
  SOURCES batch_output.cpp chat.cpp chat_file.cpp complete.cpp decisions.cpp dialogue.cpp
          console.cpp input.cpp interrupt.cpp line_editor.cpp log.cpp
          open_options.cpp option.cpp
          parser.cpp provenance.cpp reply_printer.cpp shared_options.cpp speed.cpp
          image_options.cpp model_file.cpp serve_options.cpp suggest.cpp
          commands/bench.cpp commands/decide.cpp commands/eval.cpp commands/inspect.cpp
          commands/list.cpp commands/pull.cpp commands/quantize.cpp commands/run.cpp
          commands/batch.cpp commands/rm.cpp commands/serve.cpp commands/tokenize.cpp)

# Reading a command line takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)

set_source_files_properties(provenance.cpp PROPERTIES COMPILE_DEFINITIONS
  "WEIR_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")

add_executable(weir main.cpp)
target_link_libraries(weir PRIVATE weir_cli)
set_target_properties(weir PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
