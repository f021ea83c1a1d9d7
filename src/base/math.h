// Elementary functions for the few values that are not computed in a kernel. A C library's differ
// in the last bit between systems; these use only operations that IEEE 754 defines exactly.
// They are good to about 1e-15, far finer than the f32 that their results end in.
#pragma once

#include <cstdint>

namespace weir::math {

double exp(double x);

/// For finite x > 0.
double log(double x);

struct Rotation {
  double cos;
  double sin;
};

/// For |angle| < 2^24.
Rotation rotation(double angle);

/// SplitMix64's finaliser: 64 well-mixed bits from a counter.
constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// The `index`th number of the random stream named by `key`. A result can key another stream.
constexpr std::uint64_t random_bits(std::uint64_t key, std::uint64_t index) {
  return mix(key + (index + 1) * 0x9E3779B97F4A7C15);
}

}  // namespace weir::math
