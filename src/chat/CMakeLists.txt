weir_layer(chat
  USES engine grammar jinja json text
  SOURCES answer_grammar.cpp call_grammar.cpp constraints.cpp fitting.cpp images.cpp infill.cpp
          json_mender.cpp prompter.cpp reply_reader.cpp stop_strings.cpp template_traits.cpp
          template_variables.cpp thinking_watch.cpp tool_parser.cpp tool_schema.cpp)
