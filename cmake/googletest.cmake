if(CMAKE_CROSSCOMPILING)
  # The system's libraries are for the wrong processor, but its package has the sources too.
  find_path(WEIR_GTEST_SOURCES src/gtest-all.cc PATHS /usr/src/googletest/googletest REQUIRED)
  add_library(gtest_main STATIC ${WEIR_GTEST_SOURCES}/src/gtest-all.cc
                                ${WEIR_GTEST_SOURCES}/src/gtest_main.cc)
  target_include_directories(gtest_main SYSTEM PUBLIC ${WEIR_GTEST_SOURCES}/include
                                               PRIVATE ${WEIR_GTEST_SOURCES})
  target_compile_options(gtest_main PRIVATE -O0 -w)
  target_link_libraries(gtest_main PUBLIC Threads::Threads)
  add_library(GTest::gtest_main ALIAS gtest_main)
else()
  find_package(GTest REQUIRED)
endif()

# Linked into every unit test, so that a skip which tests/expected-skips.txt does not list fails.
add_library(expected_skips OBJECT ${PROJECT_SOURCE_DIR}/tests/unit/support/expected_skips.cpp)
target_link_libraries(expected_skips PUBLIC GTest::gtest_main)

add_custom_target(unit_tests) # weir_layer_test adds each program.
