#include "base/math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weir::math {

double exp(double x) {
  if (std::isnan(x)) return x;
  // ln 2 in two parts. The first has few enough bits that its product with `n` is exact.
  constexpr double ln2_high = 0x1.62e42fee00000p-1;
  constexpr double ln2_low = 0x1.a39ef35793c76p-33;
  x = std::clamp(x, -800.0, 800.0);
  const double n = std::round(x * std::numbers::log2e);
  const double r = x - n * ln2_high - n * ln2_low;
  double sum = 1;
  for (int term = 13; term > 0; --term) sum = 1 + sum * r / term;
  return std::ldexp(sum, static_cast<int>(n));
}

double log(double x) {
  int exponent = 0;
  double m = std::frexp(x, &exponent);
  if (m < std::numbers::sqrt2 / 2) {
    m *= 2;
    --exponent;
  }
  const double s = (m - 1) / (m + 1);  // log m = 2 atanh s
  double sum = 0;
  for (int term = 21; term > 0; term -= 2) sum = 1.0 / term + sum * s * s;
  return 2 * s * sum + exponent * std::numbers::ln2;
}

Rotation rotation(double angle) {
  // pi / 2 in two parts, as for ln 2.
  constexpr double quarter_high = 0x1.921fb54000000p+0;
  constexpr double quarter_low = 0x1.10b4611a62633p-30;
  const double quarters = std::round(angle * (2 * std::numbers::inv_pi));
  const double r = angle - quarters * quarter_high - quarters * quarter_low;
  double cos = 1;
  double sin = 1;
  for (int term = 16; term > 0; term -= 2) {
    cos = 1 - cos * (r * r / (term * (term - 1)));
    sin = 1 - sin * (r * r / (term * (term + 1)));
  }
  sin *= r;
  switch (static_cast<std::int64_t>(quarters) & 3) {
    case 0: return {cos, sin};
    case 1: return {-sin, cos};
    case 2: return {-cos, -sin};
    default: return {sin, -cos};
  }
}

}  // namespace weir::math
