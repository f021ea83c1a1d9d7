// Seeded weights of every kind, for the conformance cases.
#pragma once

#include <cstdint>
#include <memory>

#include "ops/linear.h"
#include "weights/coded_source.h"

namespace weir::ops {

/// From -1 to 1.
float noise(std::uint64_t key, std::uint64_t index);

/// How a trial's matrices are stored and packed.
struct WeightKind {
  WeightFormat format;
  FloatType type = FloatType::f32;
  Coding coding = {};     ///< If imported.
  bool shuffled = false;  ///< Likewise: the columns have an order of their own.
  int rotation = 0;       ///< Likewise: the block of an InputRotation.
};

std::unique_ptr<MatrixSource> random_matrix(const WeightKind& kind, int rows, int columns,
                                            std::uint64_t key);

/// Codes of 4 bits, held at 4 or at 8.
std::unique_ptr<MatrixSource> random_q4(int bits, int rows, int columns, std::uint64_t key);

}  // namespace weir::ops
