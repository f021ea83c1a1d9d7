# The Python package. Outside a wheel it is laid out in the build folder, for the tests to import.

if(NOT SKBUILD AND NOT Python_EXECUTABLE)
  # The environment that scripts/setup.sh fills has nanobind.
  find_program(WEIR_VENV_PYTHON weir/venv/bin/python
               PATHS ENV XDG_CACHE_HOME $ENV{HOME}/.cache NO_DEFAULT_PATH)
  if(WEIR_VENV_PYTHON)
    set(Python_EXECUTABLE ${WEIR_VENV_PYTHON})
  endif()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

nanobind_add_module(weir_python STABLE_ABI NB_SUPPRESS_WARNINGS binding/module.cpp)
get_target_property(runtime weir_python LINK_LIBRARIES)
list(FILTER runtime INCLUDE REGEX "^nanobind")
target_compile_options(${runtime} PRIVATE -w) # Our warnings are for our own code.
target_link_libraries(weir_python PRIVATE weir_tools)
set_target_properties(weir_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY weir)
if(CMAKE_SYSTEM_NAME STREQUAL Linux) # No other module may see, or replace, the libraries within.
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/exports "{ global: PyInit_*; local: *; };\n")
  target_link_options(weir_python PRIVATE -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports)
endif()

if(SKBUILD)
  install(TARGETS weir_python LIBRARY DESTINATION weir COMPONENT python)
  file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME LICENSE.nanobind
          COMPONENT python)
else()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/weir)
  foreach(name __init__.py _errors.py _inputs.py _model.py _results.py)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weir/${name}
                     ${CMAKE_CURRENT_BINARY_DIR}/weir/${name} SYMBOLIC)
  endforeach()
endif()
