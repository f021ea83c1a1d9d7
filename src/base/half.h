// The 16-bit floats. Conversions use integers alone, so no floating-point mode changes them.
#pragma once

#include <bit>
#include <cstdint>

namespace weir {

struct F16 {
  std::uint16_t bits;
};

struct BF16 {
  std::uint16_t bits;
};

inline float to_float(float value) { return value; }

inline float to_float(BF16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

inline float to_float(F16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t rest = value.bits & 0x7FFFU;
  std::uint32_t bits = (rest << 13) + ((rest >= 0x7C00 ? 224U : 112U) << 23);
  // A subnormal f16 is a whole number of 2^-24, which f32 holds exactly as a normal number.
  if (rest < 0x400) bits = std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

/// Rounds to the nearest value, ties to even, as the processors' own conversions do.
template <class To>
To round_to(float value);

template <>
inline float round_to<float>(float value) {
  return value;
}

template <>
inline BF16 round_to<BF16>(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return {static_cast<std::uint16_t>(bits >> 16 | 0x40)};
  return {static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

template <>
inline F16 round_to<F16>(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rest = bits & 0x7FFFFFFF;
  const auto shift_to_even = [](std::uint32_t number, std::uint32_t shift) {
    return (number + (1U << (shift - 1)) - 1 + (number >> shift & 1)) >> shift;
  };
  std::uint32_t half = 0;
  if (rest > 0x7F800000) {
    half = 0x7E00 | (rest >> 13 & 0x3FF);  // NaN
  } else if (rest >= 0x47800000) {
    half = 0x7C00;  // Infinity
  } else if (rest >= 0x38800000) {
    half = shift_to_even(rest - (112U << 23), 13);
  } else if (rest >= 0x33000000) {
    half = shift_to_even((rest & 0x7FFFFF) | 0x800000, 126 - (rest >> 23));  // Subnormal
  }
  return {static_cast<std::uint16_t>((bits >> 16 & 0x8000) | half)};
}

}  // namespace weir
