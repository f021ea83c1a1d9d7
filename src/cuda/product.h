#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/packing.h"

namespace weir::cuda {

/// What multiplies. Their last bits differ, so only a segment's own length may choose among them.
enum class Route : std::uint8_t { narrow, wide, warpgroup, library };

/// One matrix, or the gate, up or down matrices of all experts, and the most that any of them
/// needs.
struct Matrices {
  const PackedMatrix* first = nullptr;
  const Weights* table = nullptr;  ///< Of experts, on the device.
  int rows = 0;
  int blocks = 0;
  int row_bytes = 0;     ///< Of one token's blocks.
  int lines = 0;         ///< For one token.
  int staged_bytes = 0;  ///< Of a panel's block, if that goes through shared memory.
  Arithmetic last = Arithmetic::int8;
  bool is_turned = false;  ///< One of them has an InputRotation.
  bool one_input = true;   ///< They all read the same blocks.
  bool follows_gates =
      false;  ///< Each reads the very blocks and lines that its expert's gate does.

  void include(const PackedMatrix& matrix) {
    const Reader& reader = matrix.weights.reader;
    if (!first) first = &matrix;
    one_input &= first->shares_input(matrix);
    is_turned |= matrix.basis.rotation != nullptr;
    rows = std::max(rows, matrix.rows);
    blocks = std::max(blocks, reader.blocks());
    row_bytes = std::max(row_bytes, reader.blocks() * input_stride(reader.arithmetic));
    lines = std::max(lines, reader.blocks() * block_lines(reader));
    last = std::max(last, reader.arithmetic);
    if (is_quantised(reader.arithmetic))
      staged_bytes = std::max(staged_bytes, matrix.weights.block_bytes());
  }
};

/// One matrix, or one of each expert, on its way through encoding and multiplying.
struct Product {
  Product(const PackedMatrix& matrix, ops::Rows to, bool adds = false) : out(to), add(adds) {
    matrices.include(matrix);
  }

  Product(const Matrices& experts, ops::Rows to) : matrices(experts), out(to) {}

  Matrices matrices;
  ops::Rows out;
  bool add = false;
  bool halved = false;  ///< `out` takes bf16s.
  Route route = Route::narrow;
  std::byte* inputs = nullptr;
  float* input_scales = nullptr;
};

}  // namespace weir::cuda
