find_package(nlohmann_json 3.11 REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

weir_layer(text
  USES base
  LIBRARIES nlohmann_json::nlohmann_json PkgConfig::PCRE2 PkgConfig::UTF8PROC
  SOURCES added_tokens.cpp marked_text.cpp merges.cpp nfc.cpp splitter.cpp token_table.cpp
          tokenizer.cpp tokenizer_json.cpp unicode_versions.cpp utf8.cpp vocabulary.cpp
          grammar/char_set.cpp grammar/dfa.cpp grammar/document.cpp grammar/formats.cpp
          grammar/grammar.cpp grammar/json.cpp grammar/matcher.cpp grammar/numbers.cpp
          grammar/pattern.cpp grammar/pattern_syntax.cpp grammar/schema.cpp grammar/shape.cpp
          grammar/spelling.cpp grammar/strings.cpp grammar/token_index.cpp grammar/values.cpp
          jinja/budget.cpp jinja/evaluator.cpp jinja/expression_parser.cpp jinja/filters.cpp
          jinja/globals.cpp jinja/json.cpp jinja/lexer.cpp jinja/methods.cpp jinja/operators.cpp
          jinja/parser.cpp jinja/printing.cpp jinja/strings.cpp jinja/template.cpp jinja/tests.cpp
          jinja/value.cpp)
