weir_layer_test(jinja SOURCES jinja_test.cpp)
