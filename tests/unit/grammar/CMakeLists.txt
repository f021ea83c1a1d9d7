weir_layer_test(grammar SOURCES grammar_test.cpp)
