#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "grammar/dfa.h"

namespace weir::grammar {

/// Any double or 64-bit integer, exactly. A long double would do, but on a Mac it is a double.
struct Number {
  double nearest = 0;
  int rest = 0;  ///< What an integer has above that.

  static Number of(__int128 integer) {
    const auto rounded = static_cast<double>(integer);
    return {rounded, static_cast<int>(integer - static_cast<__int128>(rounded))};
  }

  bool is_whole() const { return nearest == std::floor(nearest); }
  auto operator<=>(const Number&) const = default;  // NOLINT(modernize-use-nullptr)
};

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
