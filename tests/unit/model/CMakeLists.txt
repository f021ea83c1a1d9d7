weir_layer_test(model LIBRARIES instruction_sets SOURCES one_answer_test.cpp tower_test.cpp)
