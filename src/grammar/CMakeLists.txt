pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

weir_layer(grammar
  USES base json
  LIBRARIES PkgConfig::UTF8PROC
  SOURCES char_set.cpp dfa.cpp document.cpp formats.cpp grammar.cpp json.cpp matcher.cpp numbers.cpp
          pattern.cpp pattern_syntax.cpp schema.cpp shape.cpp spelling.cpp strings.cpp
          token_index.cpp values.cpp)
