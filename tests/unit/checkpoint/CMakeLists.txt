weir_layer_test(checkpoint SOURCES checkpoint_test.cpp)
