weir_layer_test(chat SOURCES prompter_test.cpp reply_reader_test.cpp tool_parser_test.cpp)
