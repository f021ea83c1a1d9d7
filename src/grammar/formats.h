#pragma once

#include <string_view>

#include "grammar/dfa.h"

namespace weir::grammar {

/// The strings that are written under a `format`: all valid, though not every valid one is among
/// them. Null for a name that means nothing here. The automaton lives as long as the program.
const Dfa* format_strings(std::string_view name);

}  // namespace weir::grammar
