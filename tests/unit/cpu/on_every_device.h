#pragma once

#include <cmath>
#include <functional>

#include "cpu/device.h"
#include "support/instruction_sets.h"
#include "support/random.h"

namespace weir::test {

/// Runs `compute` on every instruction set, with a different number of threads on each. Expects the
/// bits of the scalar definition from all, and returns them. A CPU's device memory is host memory.
inline std::vector<float> on_every_device(
    const std::function<std::vector<float>(ops::Device&)>& compute) {
  std::vector<float> definition;
  int threads = 0;
  for (const InstructionSet& set : instruction_sets()) {
    const std::vector<float> result = compute(*cpu::make_device(*set.kernels, ++threads));
    if (threads == 1) definition = result;
    EXPECT_TRUE(same_bits(result, definition)) << set.name;
  }
  return definition;
}

/// The size of the difference, relative to the size of the oracle's values.
inline double relative_error(std::span<const float> values, std::span<const double> oracle) {
  EXPECT_EQ(values.size(), oracle.size());
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    error += (values[i] - oracle[i]) * (values[i] - oracle[i]);
    size += oracle[i] * oracle[i];
  }
  return std::sqrt(error / size);
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }

inline std::vector<double> normalised(std::vector<double> x, ops::Norm norm) {
  if (!norm.weights) return x;
  double squares = 0;
  for (const double value : x) squares += value * value;
  const double factor = 1 / std::sqrt(squares / static_cast<double>(x.size()) + norm.epsilon);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= factor * norm.weights[i];
  return x;
}

inline ops::Rows rows_of(std::vector<float>& values, int count) {
  return {values.data(), count, static_cast<int>(values.size()) / count};
}

}  // namespace weir::test
