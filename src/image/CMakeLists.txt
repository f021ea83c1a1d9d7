find_package(JPEG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG 1.6.32 REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebpdemux libwebp)

weir_layer(image
  USES base os
  LIBRARIES JPEG::JPEG OpenSSL::Crypto PNG::PNG PkgConfig::exif PkgConfig::webp
  SOURCES codecs.cpp image_file.cpp raster.cpp resize.cpp)

find_path(WEIR_STB_HEADERS stb/stb_image.h)
if(WEIR_STB_HEADERS)
  target_sources(weir_image PRIVATE legacy_codecs.cpp)
  target_include_directories(weir_image SYSTEM PRIVATE ${WEIR_STB_HEADERS})
else()
  weir_go_without("GIF and BMP images" stb_image)
  target_sources(weir_image PRIVATE no_legacy_codecs.cpp)
endif()

# A photo's every pixel passes through these files' loops, which GCC vectorises only at -O3.
set_source_files_properties(raster.cpp resize.cpp PROPERTIES COMPILE_OPTIONS -O3)
