weir_layer_test(api
  SOURCES constraints_test.cpp decide_test.cpp engine_test.cpp images_test.cpp
          policy_test.cpp tool_loop_test.cpp)
