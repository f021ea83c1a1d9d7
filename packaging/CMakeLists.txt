# What `cmake --install` installs, and the Debian packages that `cpack` makes of it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The program.

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATADIR ${SKBUILD_DATA_DIR}/share)
  set(CMAKE_INSTALL_DOCDIR ${SKBUILD_METADATA_DIR}/licenses)
endif()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS weir)
install(PROGRAMS ../deploy/cluster.py DESTINATION ${CMAKE_INSTALL_BINDIR} RENAME weir-cluster)
install(FILES completions/weir.bash DESTINATION ${share}/bash-completion/completions RENAME weir)
install(FILES completions/weir.fish DESTINATION ${share}/fish/vendor_completions.d)
# Debian's zsh reads one folder under /usr, and another under any other prefix.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr AND EXISTS /etc/debian_version)
    set(folder vendor-completions)
  endif()
  cmake_path(APPEND CMAKE_INSTALL_PREFIX [[${share}]] zsh \${folder} OUTPUT_VARIABLE folder)
  file(INSTALL [[${CMAKE_CURRENT_SOURCE_DIR}/completions/weir.zsh]] DESTINATION \${folder} RENAME _weir)")

get_property(embedded GLOBAL PROPERTY WEIR_PAGE_LIBRARIES)
foreach(name IN LISTS embedded)
  if(WEIR_JS_${name}_LICENCE)
    install(FILES ${WEIR_JS_${name}_LICENCE} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.${name}.js)
  else()
    install(CODE "message(WARNING \"Set WEIR_JS_${name}_LICENCE to ship that library's licence.\")")
  endif()
endforeach()
if(WEIR_LICENCES) # Those of the libraries that scripts/package links in.
  install(DIRECTORY ${WEIR_LICENCES} DESTINATION ${CMAKE_INSTALL_DOCDIR})
endif()
if(SKBUILD)
  return()
endif()
install(FILES ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES ../README.md ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs ../deploy DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
install(FILES ../deploy/weir.service DESTINATION lib/systemd/system)

# The library, which is the API's two layers and all that they use.

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(waiting weir_tools)
while(waiting)
  list(POP_FRONT waiting layer)
  if(NOT layer IN_LIST layers)
    list(APPEND layers ${layer})
    get_target_property(used ${layer} LINK_LIBRARIES)
    list(FILTER used INCLUDE REGEX "^weir_")
    list(APPEND waiting ${used})
  endif()
endwhile()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/weir)
set_target_properties(weir_tools PROPERTIES EXPORT_NAME weir)
target_compile_features(weir_tools INTERFACE cxx_std_20)
install(TARGETS ${layers} EXPORT weir-targets ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/weir
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT weir-targets NAMESPACE weir:: DESTINATION ${package})
install(DIRECTORY ../include/weir TYPE INCLUDE)
configure_file(weir-config.cmake.in weir-config.cmake @ONLY)
write_basic_package_version_file(weir-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/weir-config-version.cmake DESTINATION ${package})

# The Debian packages. dpkg-shlibdeps finds the program's libraries.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Weir project" CACHE STRING "The Debian packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference engine for Qwen3.5 and related language models")
set(CPACK_COMPONENTS_ALL program library)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME weir)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS "bash-completion, python3")
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The weir command: a chat, an HTTP server and a web page.")

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libweir-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The headers, static libraries and CMake package.")
string(JOIN ", " CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
  libcsv-dev "libcurl4-openssl-dev | libcurl-dev" libexif-dev libicu-dev libjpeg-dev libpcre2-dev
  libpng-dev libssl-dev libutf8proc-dev libwebp-dev nlohmann-json3-dev pkg-config)
include(CPack)
