# scripts/package copies this toolchain file into a folder that is named after the target's triple,
# and holds its compilers in bin/ and its libraries in include/ and lib/.
# What every target shares, headers and the page's scripts, is in ../debian.

set(home ${CMAKE_CURRENT_LIST_DIR})
cmake_path(GET home FILENAME triple)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${triple})
if(triple MATCHES windows)
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_RC_COMPILER ${home}/bin/rc)
  set(CMAKE_CROSSCOMPILING_EMULATOR wine)
elseif(triple MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL true) # Nothing that is installed has a run path.
else()
  set(CMAKE_SYSTEM_NAME Linux)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
  endif()
endif()

set(CMAKE_C_COMPILER ${home}/bin/cc)
set(CMAKE_CXX_COMPILER ${home}/bin/c++)
set(CMAKE_AR ${home}/bin/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${home}/bin/ranlib CACHE FILEPATH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF) # zig's linker writes no list of what it read.
set(CMAKE_CXX_FLAGS_INIT "-DPCRE2_STATIC -DU_STATIC_IMPLEMENTATION")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${home}/include ${home}/../debian/usr/include)

set(CMAKE_FIND_ROOT_PATH ${home} ${home}/../debian)
set(CMAKE_PREFIX_PATH / /usr)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_LIBDIR} ${home}/lib/pkgconfig:${home}/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(PKG_CONFIG_USE_CMAKE_PREFIX_PATH OFF)
set(PKG_CONFIG_ARGN --static CACHE STRING "")
