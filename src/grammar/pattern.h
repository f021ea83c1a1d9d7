#pragma once

#include <string_view>
#include <vector>

#include "grammar/shape.h"

namespace weir::grammar {

/// The strings in which a regular expression finds a match: like JSON Schema's `pattern`, it is not
/// anchored. parse_pattern describes the syntax.
Dfa compile_pattern(std::string_view source, Budget& budget);

/// The same strings, if the pattern begins by bounding their length, as `^(?=.{1,253}\.?$)` does.
/// A count then takes the place of many times the states. Otherwise it is empty.
std::vector<StringShape> compile_bounded_pattern(std::string_view source, Budget& budget);

}  // namespace weir::grammar
