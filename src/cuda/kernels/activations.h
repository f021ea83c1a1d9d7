// Reading a product's input, with the norm or the gate before it. A warp takes one block of one row
// at a time, and a lane eight columns.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"

namespace weir::cuda::kernels {

using Eight = float[8];

/// One row of the input, as one matrix reads it.
class InputRow {
 public:
  /// Without visits, this reads no memory. With them, the routing must have settled.
  WEIR_DEVICE InputRow(const Activations& from, const Encoding& target, int row) : from_(from) {
    const Visit visit = from.visits ? load_settled(from.visits + row) : Visit{row, 0};
    reader = from.visits ? load_settled(&target.experts[visit.expert].reader) : target.reader;
    start_ = std::size_t{1} * (from.x_by_token ? visit.token : row) * from.x.width;
    const auto address = [](const void* at) { return reinterpret_cast<std::uintptr_t>(at); };
    is_plain = !reader.column_order && (reader.columns | from.x.width) % 8 == 0 &&
               (address(from.x.data) | address(from.gates) | address(from.norm.weights)) % 16 == 0;
  }

  /// A block's values, and zeros past the end. `Plain` may be true only if `is_plain`.
  template <bool Plain>
  WEIR_DEVICE void read(Eight& x, int block) const {
    read_of<Plain>(x, from_.x.data, block);
  }

  template <bool Plain>
  WEIR_DEVICE void read_gates(Eight& x, int block) const {
    read_of<Plain>(x, from_.gates, block);
  }

  /// `Early` loads stay in front of `await_earlier`, and the others stay in the L1 cache.
  template <bool Plain, bool Early = false>
  WEIR_DEVICE void read_norm(Eight& x, int block) const {
    const int first = first_of(block);
#pragma unroll
    for (int i = 0; i < 8; i += Plain ? 4 : 1) {
      if constexpr (Plain) {
        const auto* at = as<Floats<4>>(from_.norm.weights + first + i);
        put_four(x, i,
                 first >= reader.columns ? Floats<4>{}
                 : Early                 ? load_settled(at)
                                         : load_weights(at));
      } else {
        x[i] =
            first + i < reader.columns ? load_weights(from_.norm.weights + source(first + i)) : 0;
      }
    }
  }

  /// By one warp. Only if `is_plain`.
  WEIR_DEVICE void fetch_early() const {
    const int size = from_.halved ? sizeof(Half) : sizeof(float);
    prefetch(as<std::byte>(from_.x.data) + start_ * size, reader.columns * size);
    if (from_.gates) prefetch(as<std::byte>(from_.gates) + start_ * size, reader.columns * size);
  }

  Reader reader;
  bool is_plain;  ///< Its columns are in order, and in aligned eights.

 private:
  static WEIR_DEVICE int first_of(int block) { return block * block_columns + 8 * lane_index(); }

  static WEIR_DEVICE void put_four(Eight& x, int first, const Floats<4>& four) {
#pragma unroll
    for (int i = 0; i < 4; ++i) x[first + i] = four[i];
  }

  WEIR_DEVICE int source(int column) const {
    return reader.column_order ? load_weights(reader.column_order + column) : column;
  }

  template <bool Plain>
  WEIR_DEVICE void read_of(Eight& x, const float* rows, int block) const {
    const int first = first_of(block);
    const float* floats = rows + start_;
    const Half* halves = as<Half>(rows) + start_;
    if constexpr (!Plain) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        x[i] = first + i >= reader.columns ? 0
               : from_.halved              ? from_bf16(load(halves + source(first + i)), 0)
                                           : load(floats + source(first + i));
      }
    } else if (from_.halved) {
      const auto pairs = first < reader.columns ? load(as<Words<4>>(halves + first)) : Words<4>{};
#pragma unroll
      for (int i = 0; i < 8; ++i) x[i] = from_bf16(pairs[i / 2], i % 2);
    } else {
#pragma unroll
      for (int i = 0; i < 8; i += 4) {
        put_four(x, i,
                 first < reader.columns ? load(as<Floats<4>>(floats + first + i)) : Floats<4>{});
      }
    }
  }

  const Activations& from_;
  std::size_t start_;
};

WEIR_DEVICE float add_squares(float sum, const Eight& x) {
#pragma unroll
  for (const float value : x) sum = fmaf(value, value, sum);
  return sum;
}

WEIR_DEVICE float norm_factor(float squares, int columns, const ops::Norm& norm) {
  return 1 / sqrtf(squares / columns + norm.epsilon);
}

WEIR_DEVICE float largest_in_block(const Eight& x) {
  Word largest = 0;
#pragma unroll
  for (const float value : x) largest = greater(largest, magnitude(value));
  return from_bits(largest_in_warp(largest));
}

/// The Hadamard transform of each `size` columns of a block. That is at least `rotation_columns`.
WEIR_DEVICE void hadamard(Eight& x, int size) {
#pragma unroll
  for (int stride = 1; stride < 8; stride *= 2) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i & stride) continue;
      const float difference = x[i] - x[i | stride];
      x[i] += x[i | stride];
      x[i | stride] = difference;
    }
  }
#pragma unroll
  for (int mask = 1; mask < warp_size; mask *= 2) {
    if (8 * mask >= rotation_columns && 8 * mask >= size) break;
#pragma unroll
    for (float& value : x) value = butterfly(value, mask);
  }
}

/// The transform that q4 and q8 were rounded after.
WEIR_DEVICE void rotate_block(Eight& x, const Reader& reader, int block) {
  const int columns = lesser(block_columns, reader.columns - block * block_columns);
  hadamard(x, rotation_size(round_up(columns, rotation_columns)));
}

WEIR_DEVICE void apply_gates(Eight& x, const Eight& gates, const Activations& from) {
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] = (from.bare_gates ? 1 : x[i]) * silu(gates[i]);
}

/// A block's largest value as an f16. It is far from both ends of the range.
constexpr float f16_target = 1024;

WEIR_DEVICE Words<4> to_f16_pairs(const Eight& x, float largest) {
  const float factor = stretch_to(f16_target, largest);
  Words<4> pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i) pairs[i] = pack_f16(x[2 * i] * factor, x[2 * i + 1] * factor);
  return pairs;
}

}  // namespace weir::cuda::kernels
