#pragma once

#include "grammar/grammar.h"

namespace weir::grammar {

/// The ways to write one of these characters. In JSON, printable ASCII has no \u escape.
Term spell(Grammar& grammar, const CharSet& letters, Spelling spelling);

}  // namespace weir::grammar
