weir_layer_test(server SOURCES server_test.cpp)
