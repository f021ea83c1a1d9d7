#include "quantiser/hessian.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"

namespace weir::quantiser {
namespace {

using cpu::strip_rows;

constexpr int tile = rotation_columns;  // Every size is a multiple of it.
constexpr int depth = 256;              // Of one product, so that its strips stay in the L1 cache.

/// A matrix in the form that a product takes its second factor: [column / 16][row][16].
class Strips {
 public:
  Strips(int rows, int columns) : rows_(rows), values_(static_cast<std::size_t>(rows) * columns) {}

  float& at(int row, int column) {
    return values_[column / strip_rows * stride() + row * strip_rows + column % strip_rows];
  }
  std::size_t stride() const { return static_cast<std::size_t>(rows_) * strip_rows; }

  /// c[tile rows][first_column..] += a · this, over `rows` of this from `first_row`.
  void add_product(const cpu::Kernels& kernels, ops::Rows a, int first_row, int rows,
                   int first_column, ops::Rows c) {
    kernels.multiply(cpu::StripProduct<float>{.a = a.data + first_row,
                                              .a_stride = static_cast<std::size_t>(a.width),
                                              .rows = tile,
                                              .depth = rows,
                                              .b = &at(first_row, first_column),
                                              .strip_stride = stride(),
                                              .strips = tile / strip_rows,
                                              .c = c.data + first_column,
                                              .c_stride = static_cast<std::size_t>(c.width),
                                              .add = true});
  }

 private:
  int rows_;
  std::vector<float> values_;
};

/// Some tokens' inputs in 8 bits, with a scale for each column, as both factors of Σ x xᵀ. The
/// rounding adds about a ten-thousandth to the diagonal, which is nothing beside the damping.
class CodedSlab {
 public:
  static constexpr int tokens = 1024;

  explicit CodedSlab(int size)
      : by_column_(size * tokens), strips_(size * tokens), sums_(size), scales_(size) {}

  /// `values` has `count` of them, a multiple of 16.
  void set_column(const cpu::Kernels& kernels, int column, const float* values, int count) {
    std::int8_t* codes = &by_column_[column * tokens];
    scales_[column] = kernels.to_i8(values, count, codes);
    sums_[column] = std::accumulate(codes, codes + count, 0);
    std::int8_t* strip = &strips_[column / strip_rows * strip_rows * tokens];
    for (int t = 0; t < count; t += cpu::quad_columns) {
      std::memcpy(strip + t * strip_rows + column % strip_rows * cpu::quad_columns, codes + t,
                  cpu::quad_columns);
    }
  }

  /// Adds the products of `count` tokens to one tile of `sums`.
  void add_tile(const cpu::Kernels& kernels, int row, int column, int count, ops::Rows sums) const {
    std::array<float, tile * tile> products;
    kernels.score_codes({.product = {.a = &by_column_[row * tokens],
                                     .a_stride = tokens,
                                     .rows = tile,
                                     .depth = count,
                                     .b = &strips_[column * tokens],
                                     .strip_stride = strip_rows * tokens,
                                     .strips = tile / strip_rows,
                                     .c = products.data(),
                                     .c_stride = tile},
                         .row_sums = &sums_[row],
                         .row_scales = &scales_[row],
                         .column_scales = &scales_[column]});
    for (int r = 0; r < tile; ++r) {
      float* sum = sums[row + r] + column;
      kernels.blend(&products[r * tile], 1, sum, 1, sum, tile);
    }
  }

 private:
  std::vector<std::int8_t> by_column_;  ///< [column][token]
  std::vector<std::int8_t> strips_;     ///< [column / 16][token / 4][16][4]
  std::vector<std::int32_t> sums_;
  std::vector<float> scales_;
};

/// One token's input, rotated, at a length of 1.
void rotate_input(const cpu::Context& context, const ops::Input& input, int token,
                  std::span<float> row) {
  const cpu::Kernels& kernels = context.kernels;
  const int size = static_cast<int>(row.size());
  context.normalise(input.x[token], input.norm, row.data(), input.x.width);
  std::ranges::fill(row.subspan(input.x.width), 0.F);
  const float length = std::sqrt(kernels.sum_of_squares(row.data(), size));
  if (!std::isfinite(length)) {
    fail(ErrorKind::bad_model,
         "the model's activations are not finite on the calibration text; "
         "its weights may be damaged, so download it again");
  }
  kernels.scale(row.data(), length > 0 ? 1 / length : 0, nullptr, row.data(), size);
  rotate_row(kernels, row);
}

/// Adds the tiles on and above the diagonal of Σ x xᵀ to `sums`.
void add_moments(cpu::Context& context, const ops::Input& input, ops::Rows sums) {
  const int size = sums.width;
  const int tiles = size / tile;
  Strips x(CodedSlab::tokens, size);
  CodedSlab slab(size);
  for (int first = 0; first < input.x.count; first += CodedSlab::tokens) {
    const int tokens = std::min(CodedSlab::tokens, input.x.count - first);
    const int padded = round_up(tokens, 16);
    context.pool.run(tokens, [&](int t, int thread) {
      float* row = context.scratch[thread].take(size)[0];
      rotate_input(context, input, first + t, std::span(row, size));
      for (int c = 0; c < size; c += strip_rows) std::copy_n(row + c, strip_rows, &x.at(t, c));
    });
    context.pool.run(size / strip_rows, [&](int strip, int) {
      std::array<float, CodedSlab::tokens> values{};
      for (int column = strip * strip_rows; column < (strip + 1) * strip_rows; ++column) {
        const float* from = &x.at(0, column);
        for (int t = 0; t < tokens; ++t) values[t] = from[t * strip_rows];
        slab.set_column(context.kernels, column, values.data(), padded);
      }
    });
    // Long and short rows of tiles take turns, so that the threads' shares are alike.
    context.pool.run(tiles, [&](int index, int) {
      const int row = tile * (index % 2 == 0 ? index / 2 : tiles - 1 - index / 2);
      for (int column = row; column < size; column += tile)
        slab.add_tile(context.kernels, row, column, padded, sums);
    });
  }
}

/// H = Uᵀ D U in place, by bands of rows: U's rows become the coupling, and D the importance.
void factor(cpu::Context& context, float min_pivot, Hessian& hessian) {
  const cpu::Kernels& kernels = context.kernels;
  const int size = hessian.size;
  Strips done(size, size);
  std::vector<float> memory(tile * size);
  std::vector<float> pivots(tile * tile);  // The band's own corner, before it is divided.
  for (int first = 0; first < size; first += tile) {
    const ops::Rows band{&hessian.coupling[static_cast<std::size_t>(first) * size], tile, size};
    const ops::Rows above{memory.data(), tile, first};
    const auto finish_tile = [&](int column) {
      for (int k = 0; k < first; k += depth) {
        done.add_product(kernels, above, k, std::min(depth, first - k), column, band);
      }
      for (int r = 0; r < tile; ++r) {
        float* row = band[r] + column;
        for (int j = 0; j < r; ++j)
          kernels.blend(band[j] + column, -pivots[j * tile + r], row, 1, row, tile);
        if (column == first) {
          std::copy_n(row, tile, &pivots[r * tile]);
          hessian.importance[first + r] = std::max(row[r], min_pivot);
          std::fill_n(row, r + 1, 0.F);
        }
        kernels.scale(row, 1 / hessian.importance[first + r], nullptr, row, tile);
        for (int c = 0; c < tile; c += strip_rows)
          std::copy_n(row + c, strip_rows, &done.at(first + r, column + c));
      }
    };
    context.pool.run(1, [&](int, int) {
      for (int k = 0; k < first; ++k) {
        for (int r = 0; r < tile; ++r) above[r][k] = -hessian.importance[k] * done.at(k, first + r);
      }
      finish_tile(first);
    });
    context.pool.run((size - first) / tile - 1,
                     [&](int i, int) { finish_tile(first + (i + 1) * tile); });
  }
}

}  // namespace

void rotate_row(const cpu::Kernels& kernels, std::span<float> row) {
  const int size = static_cast<int>(row.size());
  for (int first = 0; first < size; first += block_columns) {
    kernels.rotate(&row[first], std::min(block_columns, size - first));
  }
}

Hessian identity_hessian(int columns) {
  const int size = round_up(columns, rotation_columns);
  return {size, std::vector<float>(size, 1),
          std::vector<float>(static_cast<std::size_t>(size) * size)};
}

Hessian measure_hessian(cpu::Context& context, const ops::Input& input, float damping) {
  Hessian hessian = identity_hessian(input.x.width);
  const ops::Rows sums{hessian.coupling.data(), hessian.size, hessian.size};
  add_moments(context, input, sums);
  // An input of unit length has this much energy in a column, since the rotation is not normalised.
  const auto energy = [&](int column) {
    const int first = column / block_columns * block_columns;
    return static_cast<float>(rotation_size(std::min(block_columns, sums.width - first))) /
           sums.width;
  };
  const float amount = damping * static_cast<float>(input.x.count);
  for (int k = 0; k < sums.width; ++k) sums[k][k] += amount * energy(k);
  factor(context, amount * energy(sums.width - 1) / 2, hessian);
  return hessian;
}

}  // namespace weir::quantiser
