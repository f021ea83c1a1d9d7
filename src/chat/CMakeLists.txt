weir_layer(chat
  USES text
  SOURCES prompter.cpp reply_reader.cpp stop_strings.cpp template_traits.cpp
          template_variables.cpp tool_parser.cpp tool_schema.cpp)
