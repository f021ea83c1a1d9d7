#include <gtest/gtest.h>

#include <cmath>

#include "base/half.h"
#include "base/math.h"

namespace weir {
namespace {

TEST(Half, EveryValueFollowsTheFormulaAndRoundsToEven) {
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const float value =
        std::ldexp((bits & 1023) + (exponent ? 1024.F : 0.F), std::max(exponent, 1) - 25);
    ASSERT_EQ(to_float(F16{bits}), value);
    ASSERT_EQ(round_to<F16>(-value).bits, bits | 0x8000);
    const float tie = value + std::ldexp(1.F, std::max(exponent, 1) - 26);
    ASSERT_EQ(round_to<F16>(tie).bits, bits + (bits & 1));
    ASSERT_EQ(round_to<F16>(std::nextafter(tie, 0.F)).bits, bits);
    ASSERT_EQ(round_to<F16>(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(to_float(round_to<F16>(1e9F)), INFINITY);
  EXPECT_TRUE(std::isnan(to_float(round_to<F16>(NAN))));
  EXPECT_EQ(to_float(round_to<BF16>(1.00390625F)), 1.F);
  EXPECT_EQ(to_float(round_to<BF16>(1.01171875F)), 1.015625F);
}

TEST(Math, AgreesWithTheCLibrary) {
  for (int i = 0; i < 20000; ++i) {
    const double unit = static_cast<double>(math::random_bits(1, i) >> 11) * 0x1p-53;
    const double x = (unit - 0.5) * 200;
    ASSERT_NEAR(math::exp(x) / std::exp(x), 1, 2e-15);
    ASSERT_NEAR(math::log(std::exp(x)), std::log(std::exp(x)), 2e-15 * std::abs(x));
    const math::Rotation rotation = math::rotation(unit * 1e6);
    ASSERT_NEAR(rotation.cos, std::cos(unit * 1e6), 2e-15);
    ASSERT_NEAR(rotation.sin, std::sin(unit * 1e6), 2e-15);
  }
  EXPECT_EQ(math::exp(-INFINITY), 0);
  EXPECT_EQ(math::log(1), 0);
}

}  // namespace
}  // namespace weir
