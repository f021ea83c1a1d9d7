#pragma once

#include <string_view>

#include "grammar/dfa.h"

namespace weir::grammar {

/// The strings in which a regular expression finds a match: like JSON Schema's `pattern`, it is not
/// anchored. parse_pattern describes the syntax.
Dfa compile_pattern(std::string_view source, Budget& budget);

}  // namespace weir::grammar
