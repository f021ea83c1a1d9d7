# Benchmarks of single layers. They are built with the tests, to bench/NAME, and run by hand.

add_executable(mask_cost mask_cost.cpp)
target_link_libraries(mask_cost PRIVATE weir_checkpoint weir_grammar weir_text)

add_executable(warm_turn warm_turn.cpp)
target_link_libraries(warm_turn PRIVATE weir_api)

add_executable(simulated_drafts simulated_drafts.cpp)
target_link_libraries(simulated_drafts PRIVATE weir_api)

add_executable(many_cores many_cores.cpp)
target_link_libraries(many_cores PRIVATE weir_cpu weir_model)

add_executable(interfaces interfaces.cpp)
target_link_libraries(interfaces PRIVATE weir_tools weir_image)
