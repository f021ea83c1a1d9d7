weir_layer_test(base SOURCES base_test.cpp numbers_test.cpp)
