weir_layer_test(planner SOURCES plan_test.cpp)
