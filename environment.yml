# What Weir's build needs on a Linux that is not Debian or Ubuntu, or on a Mac:
#   conda env create --file environment.yml && conda activate weir && scripts/run
# conda-forge lacks the libraries for CSV input, GIF and BMP images and the web page, so this build
# refuses those by name.
name: weir
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bash
  - cli11
  - cmake >=3.25
  - cxx-compiler
  - flock
  - fmt
  - icu
  - libboost-headers
  - libcurl
  - libedit
  - libexif
  - libjpeg-turbo
  - libpng
  - libutf8proc
  - libwebp-base
  - ninja
  - nlohmann_json
  - openssl
  - pcre2
  - pkg-config
  - prometheus-cpp
  - tomlplusplus
  - xxhash
  - zlib
  - zstd
