weir_layer_test(os SOURCES os_test.cpp)
