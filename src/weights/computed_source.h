#pragma once

#include <functional>
#include <utility>

#include "weights/matrix_source.h"

namespace weir {

/// A matrix that is stored nowhere: its `read` is a function.
class ComputedSource final : public MatrixSource {
 public:
  using Compute = std::function<void(int first_row, std::span<float> out)>;

  ComputedSource(int rows, int columns, FloatType exact_type, Compute compute)
      : MatrixSource(rows, columns, exact_type), compute_(std::move(compute)) {}

  void read(int first_row, std::span<float> out) const override { compute_(first_row, out); }

 private:
  Compute compute_;
};

}  // namespace weir
