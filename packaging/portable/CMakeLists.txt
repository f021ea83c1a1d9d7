# Weir's libraries as static archives, with only the parts that it uses. scripts/package unpacks
# Debian's sources into SOURCES, and builds this once for each target.

cmake_minimum_required(VERSION 3.25)
project(weir_libraries LANGUAGES C CXX)
include(ExternalProject)

set(prefix ${CMAKE_INSTALL_PREFIX})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_STANDARD 17)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(make make --silent --jobs=${cores})
set(tools CC=${CMAKE_C_COMPILER} AR=${CMAKE_AR} RANLIB=${CMAKE_RANLIB} "CFLAGS=-O2 -fPIC")
set(quietly LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON)

# with_cmake(FOLDER [OPTION=VALUE...] [AFTER library...])
function(with_cmake folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" AFTER)
  string(REGEX MATCH "^[^/]+" name ${folder})
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND -D)
  ExternalProject_Add(${name} SOURCE_DIR ${SOURCES}/${folder} DEPENDS ${arg_AFTER} ${quietly}
    CMAKE_ARGS --toolchain=${CMAKE_TOOLCHAIN_FILE} --install-prefix=${prefix}
      -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_BUILD_TYPE=Release "-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG"
      -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF ${arg_UNPARSED_ARGUMENTS})
endfunction()

# with_autoconf(NAME FOLDER_TO_MAKE... OPTIONS option... [AFTER library...])
function(with_autoconf name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OPTIONS;AFTER")
  set(host ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  if(APPLE)
    set(host aarch64-apple-darwin)
  elseif(WIN32)
    set(host x86_64-w64-mingw32)
  endif()
  foreach(goal IN LISTS arg_UNPARSED_ARGUMENTS)
    separate_arguments(goal)
    list(APPEND steps COMMAND ${make} ${goal})
  endforeach()
  ExternalProject_Add(${name} SOURCE_DIR ${SOURCES}/${name} DEPENDS ${arg_AFTER} ${quietly}
    CONFIGURE_COMMAND <SOURCE_DIR>/configure --host=${host} --prefix=${prefix} --disable-shared
      ${tools} CPPFLAGS=-I${prefix}/include LDFLAGS=-L${prefix}/lib ${arg_OPTIONS}
    BUILD_COMMAND true ${steps}
    INSTALL_COMMAND "")
endfunction()

# zlib's own rules would build a shared library too. Others need it, so it goes straight into place.
file(GLOB files ${SOURCES}/zlib/*.c)
list(FILTER files EXCLUDE REGEX /gz)
add_library(zlib STATIC ${files})
set_target_properties(zlib PROPERTIES OUTPUT_NAME z ARCHIVE_OUTPUT_DIRECTORY ${prefix}/lib)
file(COPY ${SOURCES}/zlib/zlib.h ${SOURCES}/zlib/zconf.h DESTINATION ${prefix}/include)

# Hashes everywhere, and TLS on Linux. Windows and macOS have their own, with their certificates.
set(goals libcrypto.a)
if(WIN32)
  set(platform mingw64)
elseif(APPLE)
  set(platform darwin64-arm64 CPPFLAGS=-DOPENSSL_NO_APPLE_CRYPTO_RANDOM)
else()
  set(platform linux-${CMAKE_SYSTEM_PROCESSOR})
  list(APPEND goals libssl.a)
endif()
set(unused apps aria async autoload-config bf blake2 camellia cast cmac cmp cms comp ct des docs dsa
           dso dtls ec2m engine gost idea legacy md4 mdc2 ml-dsa module ocb quic rc2 rc4 rmd160 scrypt
           seed shared siphash siv slh-dsa sm2 sm3 sm4 srp srtp tests ts whirlpool)
list(TRANSFORM unused PREPEND no-)
ExternalProject_Add(openssl SOURCE_DIR ${SOURCES}/openssl ${quietly}
  CONFIGURE_COMMAND <SOURCE_DIR>/Configure ${platform} --openssldir=/etc/ssl ${unused} ${tools}
  BUILD_COMMAND ${make} build_generated COMMAND ${make} ${goals}
  INSTALL_COMMAND ${CMAKE_COMMAND} -E copy ${goals} ${prefix}/lib
          COMMAND ${CMAKE_COMMAND} -E copy_directory <SOURCE_DIR>/include/openssl include/openssl
                                                     ${prefix}/include/openssl)

if(APPLE)
  # The system's libcurl. To link it takes only the list of its symbols.
  file(STRINGS ${SOURCES}/curl/lib/libcurl.def symbols REGEX ^curl_)
  list(JOIN symbols ", _" symbols)
  file(WRITE ${prefix}/lib/libcurl.tbd "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n"
    "install-name: /usr/lib/libcurl.4.dylib\ncurrent-version: 9\ncompatibility-version: 7\n"
    "exports:\n  - targets: [ arm64-macos ]\n    symbols: [ _${symbols} ]\n...\n")
  install(DIRECTORY ${SOURCES}/curl/include/curl TYPE INCLUDE)
else()
  with_cmake(curl
    HTTP_ONLY=ON CURL_USE_SCHANNEL=$<PLATFORM_ID:Windows> CURL_USE_OPENSSL=$<PLATFORM_ID:Linux>
    CURL_CA_BUNDLE=none CURL_CA_PATH=none CURL_BROTLI=OFF CURL_ZSTD=OFF CURL_USE_LIBPSL=OFF
    CURL_USE_LIBSSH2=OFF USE_LIBIDN2=OFF USE_NGHTTP2=OFF CURL_DISABLE_NTLM=ON CURL_DISABLE_SRP=ON
    BUILD_CURL_EXE=OFF BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF
    BUILD_TESTING=OFF CMAKE_UNITY_BUILD=ON PICKY_COMPILER=OFF AFTER openssl zlib)
endif()

with_cmake(fmtlib FMT_DOC=OFF FMT_TEST=OFF)
with_cmake(libjpeg-turbo ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF REQUIRE_SIMD=ON)
with_cmake(libpng1.6 PNG_SHARED=OFF PNG_TESTS=OFF PNG_TOOLS=OFF PNG_FRAMEWORK=OFF
  CMAKE_NO_SYSTEM_FROM_IMPORTED=ON AFTER zlib)
set(programs ANIM_UTILS CWEBP DWEBP EXTRAS GIF2WEBP IMG2WEBP LIBWEBPMUX VWEBP WEBPINFO WEBPMUX)
list(TRANSFORM programs REPLACE .+ WEBP_BUILD_\\0=OFF)
with_cmake(libwebp ${programs})
with_cmake(libzstd/build/cmake ZSTD_BUILD_SHARED=OFF ZSTD_BUILD_PROGRAMS=OFF ZSTD_BUILD_TESTS=OFF
  ZSTD_BUILD_COMPRESSION=OFF ZSTD_BUILD_DICTBUILDER=OFF ZSTD_LEGACY_SUPPORT=OFF
  ZSTD_MULTITHREAD_SUPPORT=OFF)
with_cmake(pcre2 PCRE2_SUPPORT_JIT=ON PCRE2_STATIC_PIC=ON PCRE2_BUILD_PCRE2GREP=OFF
  PCRE2_BUILD_TESTS=OFF)
with_cmake(prometheus-cpp ENABLE_PULL=OFF ENABLE_PUSH=OFF ENABLE_TESTING=OFF
  GENERATE_PKGCONFIG=ON USE_THIRDPARTY_LIBRARIES=OFF)
with_cmake(tomlplusplus)
with_cmake(utf8proc)
with_autoconf(libexif "-C libexif install" install-pkgconfigDATA OPTIONS --disable-nls --disable-docs)

if(NOT WIN32)
  with_autoconf(ncurses "-C include install" "-C ncurses install.libs"
    OPTIONS --disable-widec --enable-overwrite --without-ada --without-cxx
            --without-debug --without-progs --without-tests --with-build-cc=cc --with-ospeed=unsigned
            --with-default-terminfo-dir=/usr/share/terminfo
            --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo)
  with_autoconf(libedit "-C src install" install-pkgconfigDATA AFTER ncurses
    OPTIONS --disable-examples "CPPFLAGS=-I${prefix}/include -D__STDC_ISO_10646__=201706L")
endif()

# These two are simpler to compile than to configure.

add_library(csv STATIC ${SOURCES}/libcsv/libcsv.c)
target_include_directories(csv PRIVATE ${SOURCES}/libcsv)
install(TARGETS csv)
install(FILES ${SOURCES}/libcsv/csv.h TYPE INCLUDE)

# Of ICU's 30 MB of data, Weir needs the characters' properties, and no table of a code page.
set(icu ${SOURCES}/icu/source)
file(GLOB all_data ${icu}/data/in/icudt*l.dat)
cmake_path(GET all_data STEM data)
string(REGEX REPLACE l$ "" entry ${data})
file(WRITE ${PROJECT_BINARY_DIR}/items.txt
  "cnvalias.icu\nnfkc.nrm\nnfkc_cf.nrm\nuemoji.icu\nulayout.icu\nunames.icu\n")
add_custom_command(OUTPUT ${data}_dat.c
  COMMAND /usr/sbin/icupkg --extract items.txt ${all_data}
  COMMAND /usr/sbin/icupkg --add items.txt new ${data}.dat
  COMMAND /usr/sbin/genccode ${data}.dat)
set_source_files_properties(${data}_dat.c PROPERTIES COMPILE_DEFINITIONS ${data}_dat=${entry}_dat)
file(GLOB files ${icu}/common/*.cpp)
add_library(icuuc STATIC ${files} ${data}_dat.c)
target_include_directories(icuuc PRIVATE ${icu}/common)
target_compile_definitions(icuuc PRIVATE U_COMMON_IMPLEMENTATION U_STATIC_IMPLEMENTATION
  U_ENABLE_DYLOAD=0 U_HAVE_TZFILE_H=0 UCONFIG_NO_FILE_IO=1 UCONFIG_NO_BREAK_ITERATION=1
  UCONFIG_NO_IDNA=1 UCONFIG_NO_SERVICE=1)
install(TARGETS icuuc)
install(DIRECTORY ${icu}/common/unicode TYPE INCLUDE)
