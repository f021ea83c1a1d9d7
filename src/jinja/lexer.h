#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace weir::jinja {

struct Lexeme {
  enum class Kind {
    text,          ///< Outside the tags, less the white space that they strip.
    output_begin,  ///< {{
    block_begin,   ///< {%
    tag_end,       ///< }} or %}
    name,
    string,  ///< With its escapes resolved.
    number,
    symbol,
    end,
  };

  Kind kind;
  std::string text;
  int line;
};

/// Reads a template with `trim_blocks` and `lstrip_blocks` on. The last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

template <class... Parts>
[[noreturn]] void syntax_error(int line, const Parts&... parts) {
  fail(ErrorKind::bad_model, "line ", line, ": ", parts...);
}

}  // namespace weir::jinja
