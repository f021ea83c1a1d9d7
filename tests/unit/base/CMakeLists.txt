weir_layer_test(base SOURCES base_test.cpp)
