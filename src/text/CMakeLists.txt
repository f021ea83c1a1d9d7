find_package(nlohmann_json 3.11 REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

weir_layer(text
  USES base json
  LIBRARIES nlohmann_json::nlohmann_json PkgConfig::PCRE2 PkgConfig::UTF8PROC
  SOURCES added_tokens.cpp marked_text.cpp merges.cpp nfc.cpp splitter.cpp token_table.cpp
          tokenizer.cpp tokenizer_json.cpp unicode_versions.cpp vocabulary.cpp)
