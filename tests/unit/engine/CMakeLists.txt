weir_layer_test(engine
  LIBRARIES weir_cpu
  SOURCES cache_test.cpp disk_test.cpp fairness_test.cpp prefill_test.cpp
          scheduler_test.cpp speculation_test.cpp $<$<PLATFORM_ID:Linux>:linux_test.cpp>)
