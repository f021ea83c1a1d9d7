weir_layer_test(text SOURCES jinja_test.cpp tokenizer_test.cpp)
