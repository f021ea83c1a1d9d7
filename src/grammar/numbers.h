#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "grammar/dfa.h"

namespace weir::grammar {

/// Wide enough to hold every double and every 64-bit integer exactly.
using Number = long double;

struct Bound {
  Number value;
  bool exclusive = false;
  auto operator<=>(const Bound&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct NumberShape {
  bool integer = false;
  std::optional<Bound> min;
  std::optional<Bound> max;
  std::vector<Number> multiple_of;
  auto operator<=>(const NumberShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Numerals {
  Dfa texts;
  std::uint32_t max_length;  ///< Without it, digits could run on for ever.
};

/// How the numbers of a shape are written. They keep to its bounds whether they are read exactly or
/// as doubles. An integer has no fraction, and an exponent is allowed only where it cannot matter.
Numerals numerals(NumberShape shape, Budget& budget);

}  // namespace weir::grammar
