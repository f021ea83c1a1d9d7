weir_layer_test(text SOURCES tokenizer_test.cpp)
