weir_layer_test(json SOURCES json_test.cpp)
