weir_layer_test(chat
  SOURCES constraints_test.cpp prompter_test.cpp reply_reader_test.cpp tool_parser_test.cpp)
