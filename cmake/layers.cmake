# A layer is one folder of src/, one library, and one test program in tests/unit/.

function(weir_add_layers)
  foreach(layer IN LISTS ARGN)
    add_subdirectory(src/${layer})
    if(WEIR_TESTS AND EXISTS ${PROJECT_SOURCE_DIR}/tests/unit/${layer}/CMakeLists.txt)
      add_subdirectory(tests/unit/${layer})
    endif()
  endforeach()
endfunction()

# Most of a source's compile time goes on the standard headers. The price of sharing them is that a
# name which is local to a file must be unique in its target.
function(weir_batch target)
  if(NOT WEIR_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # These two would judge a file by its neighbours.
    target_compile_options(${target} PRIVATE -Wno-shadow -Wshadow=local -Wno-subobject-linkage)
  endif()
endfunction()

# For a library that conda-forge and some systems lack. The program then refuses that feature by name.
function(weir_go_without feature library)
  if(NOT WEIR_PARTIAL)
    message(FATAL_ERROR "Could NOT find ${library}, for ${feature}. Install it, or set WEIR_PARTIAL=ON.")
  endif()
  message(STATUS "Left out for want of ${library}: ${feature}")
endfunction()

# The layers that read what others wrote, and so tell libFuzzer which branches an input took.
set(weir_parsing_layers base json checkpoint engine text jinja grammar chat image decide hub server)

# weir_layer(NAME [ONE_BY_ONE] [USES layer...] [LIBRARIES target...] SOURCES file...)
function(weir_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ONE_BY_ONE" "" "USES;LIBRARIES;SOURCES")
  list(TRANSFORM arg_USES PREPEND weir_)
  add_library(weir_${name} STATIC ${arg_SOURCES})
  target_include_directories(weir_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_link_libraries(weir_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  if(NOT arg_ONE_BY_ONE)
    weir_batch(weir_${name})
  endif()
  if(WEIR_FUZZ AND name IN_LIST weir_parsing_layers)
    target_compile_options(weir_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# weir_layer_test(NAME [LIBRARIES target...] SOURCES file...)
# The program links its layer and what lies below, so a call upwards fails to link.
function(weir_layer_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;SOURCES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_compile_options(${name}_test PRIVATE -O1)
  weir_batch(${name}_test)
  target_link_libraries(${name}_test PRIVATE weir_${name} ${arg_LIBRARIES} expected_skips)
  add_dependencies(unit_tests ${name}_test)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

include(GoogleTest)
