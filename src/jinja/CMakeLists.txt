pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

weir_layer(jinja
  USES base json os text
  LIBRARIES PkgConfig::UTF8PROC
  SOURCES budget.cpp evaluator.cpp expression_parser.cpp filters.cpp globals.cpp json.cpp lexer.cpp
          methods.cpp operators.cpp parser.cpp printing.cpp strings.cpp template.cpp tests.cpp
          value.cpp)
