// The edges that whole operations rarely reach: extreme values, saturation, denormals.

#include <array>
#include <cmath>

#include "cpu/kernels/braid.h"
#include "cpu/processor.h"
#include "support/instruction_sets.h"
#include "support/random.h"

namespace weir::cpu {
namespace {

class EveryKernel : public testing::TestWithParam<test::InstructionSet> {
 protected:
  const Kernels& kernels = *GetParam().kernels;
  const FlushDenormals mode;
};

INSTANTIATE_TEST_SUITE_P(On, EveryKernel, testing::ValuesIn(test::instruction_sets()),
                         [](const auto& set) { return set.param.name; });

TEST_P(EveryKernel, ExpAndTheGatesAreAccurate) {
  std::vector<float> x;
  for (int i = -8600; i < 8700; ++i) x.push_back(static_cast<float>(i) / 100);
  const int n = static_cast<int>(x.size());
  std::vector<float> powers(n);
  std::vector<float> decays = x;
  std::vector<float> betas = x;
  kernels.exponentiate(x.data(), 0, 1, powers.data(), n);
  kernels.delta_gates(-0.25F, 0, decays.data(), betas.data(), n);
  for (int i = 0; i < n; ++i) {
    const double exact = std::exp(double{x[i]});
    ASSERT_NEAR(powers[i] / exact, 1, 1.8e-7) << x[i];
    ASSERT_NEAR(betas[i] / (exact / (1 + exact)), 1, 3e-7) << x[i];
    ASSERT_NEAR(decays[i], std::exp(-0.25 * std::log1p(exact)), 2e-7) << x[i];
  }
}

TEST_P(EveryKernel, ExtremeValuesGiveTheScalarBitsAtEveryLength) {
  constexpr std::array extremes = {0.F,     -0.F,    1e-40F, 1e-38F, -1e-20F, 6e-8F,
                                   65519.F, 65520.F, -87.F,  88.5F,  -200.F,  1e18F};
  test::Random random(1);
  for (int n = 1; n <= 70; ++n) {
    std::vector<float> x = random.normals(n, 4);
    for (int i = 0; i < n; i += 2) x[i] = random.pick(extremes);
    const auto run = [&](const Kernels& k) {
      std::vector<float> out(4 * n);
      std::vector<F16> halves(n);
      k.silu_gate(x.data(), x.data(), out.data(), n);
      k.sigmoid_gate(x.data(), x.data(), &out[n], n);
      k.blend(x.data(), 1e-20F, x.data(), 1e-19F, &out[2 * n], n);
      const float largest = k.maximum(x.data(), n);
      const float sum = k.exponentiate(x.data(), largest, 0.7F, &out[3 * n], n);
      out.insert(out.end(), {largest, sum, k.sum_of_squares(x.data(), n)});
      k.to_f16(x.data(), halves.data(), n);
      for (const F16 half : halves) out.push_back(half.bits);
      return out;
    };
    ASSERT_TRUE(test::same_bits(run(kernels), run(scalar::kernels))) << n;
  }
}

TEST_P(EveryKernel, ANanIsNeverLost) {
  for (const int at : {0, 17, 63}) {
    std::vector<float> x(64 * strip_rows, 1);
    x[at] = NAN;
    EXPECT_EQ(kernels.maximum(x.data(), 64), INFINITY);
    RotatedBlock block{};
    kernels.encode_rotated(x.data(), 64, block);
    EXPECT_TRUE(std::isnan(block.scale));
    for (const auto pack : {kernels.pack_q4, kernels.pack_q8}) {
      std::vector<StripScales> strip(8);
      pack(x.data(), 64, reinterpret_cast<std::byte*>(strip.data()));
      EXPECT_TRUE(std::isnan(strip[0].block[at % strip_rows]));
    }
  }
}

// The largest codes and scales, all of one sign, are what would overflow a 16-bit sum.
TEST_P(EveryKernel, TheLargestProductsDoNotSaturate) {
  struct Case {
    int bits;
    int byte;
    int code;
  };
  for (const auto [bits, byte, code] :
       {Case{4, 0x00, -8}, {4, 0xFF, 7}, {8, 0x7F, 127}, {8, 0x81, -127}}) {
    const std::size_t stride = strip_bytes(bits, block_columns);
    std::vector<std::byte> panel(panel_strips * stride, static_cast<std::byte>(byte));
    for (int s = 0; s < panel_strips; ++s) {
      auto& scales = *reinterpret_cast<StripScales*>(&panel[s * stride]);
      std::ranges::fill(scales.block, 1);
      std::memset(scales.group, -127, sizeof scales.group);
    }
    const std::size_t strand = panel.size();
    std::vector<std::byte> braided(Braid::strands * strand);
    for (std::size_t i = 0; i < panel.size(); ++i) {
      braided[Braid(braided.data(), strand).line(i / line_bytes) - braided.data() +
              i % line_bytes] = panel[i];
    }
    for (const int tokens : {1, 7}) {
      for (const float input : {127.F, -127.F}) {
        std::vector<RotatedBlock> inputs(tokens);
        for (RotatedBlock& block : inputs) {
          kernels.encode_rotated(std::vector(block_columns, input).data(), block_columns, block);
        }
        std::vector<float> out(tokens * panel_rows);
        (bits == 4 ? kernels.multiply_q4 : kernels.multiply_q8)(
            {braided.data(), block_columns, reinterpret_cast<std::byte*>(inputs.data()), 0, tokens,
             out.data(), strand});
        const auto expected = static_cast<float>(-127.0 * block_columns * code * input);
        EXPECT_EQ(out, std::vector(out.size(), expected)) << bits << " bits, code " << code;
      }
    }
  }
}

}  // namespace
}  // namespace weir::cpu
