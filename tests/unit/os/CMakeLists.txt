weir_layer_test(os SOURCES os_test.cpp $<$<PLATFORM_ID:Linux>:linux_test.cpp>)
