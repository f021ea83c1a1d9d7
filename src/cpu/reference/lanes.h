#pragma once

#include <cmath>
#include <cstdint>

#include "base/half.h"

namespace weir::cpu::reference {

struct Lanes {
  static constexpr int width = 1;
  using Floats = float;
  using Ints = std::int32_t;

  static float splat(float x) { return x; }
  static float fma(float a, float b, float c) { return std::fma(a, b, c); }
  static float max(float a, float b) { return a > b ? a : b; }
  static float min(float a, float b) { return a < b ? a : b; }
  static float load(const float* from) { return *from; }
  static void store(float* to, float x) { *to = x; }
  static void store(F16* to, float x) { *to = round_to<F16>(x); }
  static void store(std::int8_t* to, std::int32_t x) { *to = static_cast<std::int8_t>(x); }
};

}  // namespace weir::cpu::reference
