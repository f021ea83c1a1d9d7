weir_layer_test(server SOURCES models_test.cpp server_test.cpp)
