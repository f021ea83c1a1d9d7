# What differs between systems is in their folders. Linux and macOS share posix/.
if(WIN32)
  set(sources windows/descriptor.cpp windows/process.cpp windows/system.cpp windows/terminal.cpp
              windows/win32.cpp unmanaged.cpp)
  set(libraries advapi32 bcrypt crypt32 mswsock ws2_32)
else()
  set(sources posix/descriptor.cpp posix/process.cpp posix/terminal.cpp)
  set(libraries ${CMAKE_DL_LIBS})
  if(APPLE)
    list(APPEND sources macos/system.cpp unmanaged.cpp)
  else()
    list(APPEND sources linux/memory.cpp linux/processors.cpp linux/procfs.cpp)
  endif()
endif()

weir_layer(os
  USES base
  LIBRARIES ${libraries}
  SOURCES descriptor.cpp file.cpp model_files.cpp paths.cpp system.cpp ${sources})

if(WIN32)
  # For Asio too, which includes windows.h.
  target_compile_definitions(weir_os PUBLIC NOMINMAX WIN32_LEAN_AND_MEAN)
  target_link_options(weir_os INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/windows/weir.manifest)
  # The system's versions of these, and not the slow ones that zig would link.
  foreach(function memcmp memcpy memmove memset strlen)
    target_link_options(weir_os INTERFACE -Wl,-u,__imp_${function})
  endforeach()
endif()

# Apart from the rest, since the core links no third-party library.
if(WIN32)
  weir_layer(line_reader USES os SOURCES windows/line_reader.cpp)
elseif(NOT WEIR_CORE_ONLY)
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
  weir_layer(line_reader USES os LIBRARIES PkgConfig::libedit
    SOURCES posix/history.cpp posix/line_reader.cpp)
endif()
