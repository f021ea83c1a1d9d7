#include <numbers>
#include <numeric>

#include "cpu/on_every_device.h"

namespace weir::cpu {
namespace {

using ops::Activation;

double activated(double x, Activation activation) {
  using namespace std::numbers;
  if (activation == Activation::none) return x;
  if (activation == Activation::gelu_erf) return x / 2 * (1 + std::erf(x / sqrt2));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
}

TEST(Rowwise, FollowsItsFormulaWithTheSameBitsOnEverySet) {
  constexpr int rows = 35;
  test::Random random(1);
  for (const int width : {5, 72, 1152}) {
    std::vector<float> x = random.normals(rows * width, 3);
    for (int i = 0; i < width; ++i) x[i] += 5;  // A row with a mean,
    x[width] = 1e4F;                            // and one with outliers.
    x[width + 1] = -1e4F;
    const std::vector<float> weights = random.normals(width);
    const std::vector<float> bias = random.normals(width);
    for (const ops::Norm norm : {ops::Norm{}, {weights.data(), 1e-3F}}) {
      for (const auto activation :
           {Activation::none, Activation::gelu_tanh, Activation::gelu_erf}) {
        const std::vector<float> out = test::on_every_device([&](ops::Device& device) {
          std::vector<float> apart(x.size());
          std::vector<float> in_place = x;
          const ops::Rows both = test::rows_of(in_place, rows);
          device.rowwise({both, norm, bias.data(), activation, test::rows_of(apart, rows)});
          device.rowwise({both, norm, bias.data(), activation, both});
          EXPECT_TRUE(test::same_bits(in_place, apart));
          return apart;
        });
        for (int r = 0; r < rows; ++r) {
          std::vector<double> row(x.begin() + r * width, x.begin() + (r + 1) * width);
          const double mean = norm.weights ? std::reduce(row.begin(), row.end()) / width : 0;
          for (double& value : row) value -= mean;
          row = test::normalised(row, norm);
          for (int i = 0; i < width; ++i) {
            const double exact = activated(row[i] + bias[i], activation);
            ASSERT_NEAR(out[r * width + i], exact, 2e-6 * (1 + std::abs(exact))) << width;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace weir::cpu
