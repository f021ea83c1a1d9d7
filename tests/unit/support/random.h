// Seeded inputs, and comparison by bits.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "base/half.h"
#include "base/math.h"
#include "weights/matrix_source.h"

namespace weir::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : key_(math::mix(seed)) {}

  /// From `low` to `high`, both included.
  int between(int low, int high) { return low + static_cast<int>(next() % (high - low + 1)); }

  /// Bell-shaped, with this standard deviation.
  float normal(float deviation = 1) {
    const std::uint64_t bits = next();
    float sum = 0;
    for (int shift = 0; shift < 48; shift += 16) sum += static_cast<float>(bits >> shift & 0xFFFF);
    return (sum / 32768 - 3) * deviation;
  }

  std::vector<float> normals(std::size_t count, float deviation = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = normal(deviation);
    return values;
  }

  std::vector<std::int32_t> tokens(std::size_t count, int vocabulary) {
    std::vector<std::int32_t> values(count);
    for (std::int32_t& value : values) value = between(0, vocabulary - 1);
    return values;
  }

  template <class Items>
  const auto& pick(const Items& items) {
    return items[between(0, static_cast<int>(std::size(items)) - 1)];
  }

 private:
  std::uint64_t next() { return math::random_bits(key_, index_++); }

  std::uint64_t key_;
  std::uint64_t index_ = 0;
};

class MatrixInMemory final : public MatrixSource {
 public:
  MatrixInMemory(Random& random, int height, int width, FloatType type = FloatType::f32)
      : MatrixSource(height, width, type),
        values(random.normals(size(), static_cast<float>(math::exp(-math::log(width) / 2)))) {
    for (float& value : values) {
      if (type == FloatType::f16) value = to_float(round_to<F16>(value));
      if (type == FloatType::bf16) value = to_float(round_to<BF16>(value));
    }
  }

  void read(int first_row, std::span<float> out) const override {
    std::copy_n(values.begin() + first_row * columns(), out.size(), out.begin());
  }

  std::vector<float> values;
};

inline testing::AssertionResult same_bits(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size())
    return testing::AssertionFailure() << a.size() << " values and " << b.size();
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<std::uint32_t>(a[i]) != std::bit_cast<std::uint32_t>(b[i])) {
      return testing::AssertionFailure() << "value " << i << ": " << a[i] << " and " << b[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace weir::test
