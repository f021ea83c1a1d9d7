weir_layer_test(text SOURCES grammar_test.cpp jinja_test.cpp tokenizer_test.cpp)
