weir_layer_test(engine LIBRARIES weir_cpu SOURCES memory_plan_test.cpp scheduler_test.cpp)
