#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/limits.h"

namespace weir::grammar {

/// A regular expression as a tree. `$` appears as "no character is ahead".
struct Pattern {
  enum class Kind { letter, sequence, choice, repeat, start, ahead, not_ahead } kind;
  std::vector<Pattern> parts;  ///< One for a repeat or a look-ahead.
  CharSet letters;             ///< Of a letter.
  std::uint32_t min = 0;       ///< Of a repeat.
  std::uint32_t max = 0;
};

/// Parses ECMA-262 syntax, reading characters as the `u` flag does. It refuses back-references,
/// look-behind and word boundaries.
Pattern parse_pattern(std::string_view source, Budget& budget);

}  // namespace weir::grammar
