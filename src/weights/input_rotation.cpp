#include "weights/input_rotation.h"

#include <cmath>

namespace weir {
namespace {

void butterfly(float* __restrict low, float* __restrict high, int count) {
  for (int i = 0; i < count; ++i) {
    const float difference = low[i] - high[i];
    low[i] += high[i];
    high[i] = difference;
  }
}

}  // namespace

float InputRotation::factor() const { return 1 / std::sqrt(static_cast<float>(block)); }

void InputRotation::butterflies(float* x, int first_stride) const {
  for (int stride = first_stride; stride < block; stride *= 2) {
    for (int at = 0; at < std::ssize(signs); at += 2 * stride) {
      butterfly(x + at, x + at + stride, stride);
    }
  }
}

void InputRotation::undo(float* row) const {
  butterflies(row, 1);
  const float scale = factor();
  for (std::size_t i = 0; i < signs.size(); ++i) row[i] *= signs[i] * scale;
}

}  // namespace weir
