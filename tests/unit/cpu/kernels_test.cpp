// The edges that whole operations rarely reach: extreme values, saturation, denormals.

#include <array>
#include <cmath>
#include <numeric>

#include "cpu/device.h"
#include "cpu/runtime/processor.h"
#include "support/instruction_sets.h"
#include "support/random.h"
#include "weights/rotated_source.h"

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
    ASSERT_TRUE(test::same_bits(run(kernels), run(reference::kernels))) << n;
  }
}

TEST_P(EveryKernel, ANanIsNeverLost) {
  for (const int at : {0, 17, 63}) {
    std::vector<float> x(64 * strip_rows, 1);
    x[at] = NAN;
    EXPECT_EQ(kernels.maximum(x.data(), 64), INFINITY);
    InputBlock block{};
    kernels.encode({InputCoding::rotated}, x.data(), block);
    EXPECT_TRUE(std::isnan(block.scales[0]));
    kernels.encode({InputCoding::grouped}, x.data(), block);
    EXPECT_TRUE(std::isnan(block.scales[at / group_columns]));
    const std::vector<float> ones(ops::page_size, 1);
    EXPECT_TRUE(
        std::isnan(kernels.weigh_codes({x.data(), 1, ones.data(), 1, block.codes, block.scales})));
    for (const auto pack : {kernels.pack_q4, kernels.pack_q8}) {
      std::vector<StripScales> strip(8);
      pack(x.data(), 64, reinterpret_cast<std::byte*>(strip.data()));
      EXPECT_TRUE(std::isnan(strip[0].block[at % strip_rows]));
    }
  }
}

TEST_P(EveryKernel, RoughWeightsAreWithinATenthOfAPerMilleAndHiddenOnesAreZero) {
  const std::vector<float> ones(ops::page_size, 1);
  std::vector<float> scores(ops::page_size, -INFINITY);
  std::array<std::int8_t, ops::page_size> codes{};
  float scale = 0;
  const auto weigh = [&](float score) {
    scores[5] = score;
    return kernels.weigh_codes({scores.data(), 0, ones.data(), 1, codes.data(), &scale});
  };
  for (int i = 0; i < 6000; ++i) {
    const float score = static_cast<float>(-i) / 100;
    ASSERT_NEAR(weigh(score) / std::exp(double{score}), 1, 1.1e-4) << score;
    ASSERT_EQ(std::accumulate(codes.begin(), codes.end(), 0), 127);
  }
  EXPECT_EQ(weigh(-INFINITY), 0);
}

class UniformCodes final : public RotatedSource {
 public:
  UniformCodes(int bits, int code) : RotatedSource(bits, panel_rows, block_columns), code_(code) {}

  RotatedRows read_rotated(int /*first_row*/, int count) const override {
    RotatedRows all(bits(), count, columns());
    for (int i = 0; i < count * columns(); ++i) all.set_code(i / columns(), i % columns(), code_);
    std::ranges::fill(all.group_scales, -127);
    std::ranges::fill(all.block_scales, 1);
    return all;
  }

 private:
  int code_;
};

// The largest codes and scales, all of one sign, are what would overflow a byte or a 16-bit sum.
TEST_P(EveryKernel, TheLargestProductsDoNotSaturate) {
  const auto device = make_device(kernels, 1);
  for (const auto& [bits, code] : {std::pair{4, -8}, {4, 7}, {8, 127}, {8, -127}}) {
    const auto matrix = device->pack(UniformCodes(bits, code),
                                     bits == 4 ? ops::WeightFormat::q4 : ops::WeightFormat::q8);
    for (const int tokens : {1, 7}) {
      const float limit = bits == 4 ? small_input_limit : 127;
      for (const float input : {limit, -limit}) {
        std::vector<float> x(tokens * block_columns);  // A first column alone rotates into all.
        for (int t = 0; t < tokens; ++t) x[t * block_columns] = input;
        std::vector<float> out(tokens * panel_rows);
        device->project({{x.data(), tokens, block_columns}},
                        {{matrix.get(), {out.data(), tokens, panel_rows}}});
        const auto expected = static_cast<float>(-127.0 * block_columns * code * input);
        EXPECT_EQ(out, std::vector(out.size(), expected)) << bits << " bits, code " << code;
      }
    }
  }
}

}  // namespace
}  // namespace weir::cpu
