#include "quantiser/hessian.h"

#include <algorithm>
#include <cmath>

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

/// Adds the tiles on and above the diagonal of Σ x xᵀ to `sums`.
void add_moments(cpu::Context& context, const ops::Input& input, ops::Rows sums) {
  const cpu::Kernels& kernels = context.kernels;
  const int size = sums.width;
  Strips x(depth, size);
  for (int first = 0; first < input.x.count; first += depth) {
    const int tokens = std::min(depth, input.x.count - first);
    context.pool.run(tokens, [&](int t, int thread) {
      float* row = context.scratch[thread].take(size)[0];
      context.normalise(input.x[first + t], input.norm, row, input.x.width);
      std::fill(row + input.x.width, row + size, 0.F);
      const float length = std::sqrt(kernels.sum_of_squares(row, size));
      if (!std::isfinite(length)) {
        fail(ErrorKind::bad_model,
             "the model's activations are not finite on the calibration text; "
             "its weights may be damaged, so download it again");
      }
      kernels.scale(row, length > 0 ? 1 / length : 0, nullptr, row, size);
      rotate_row(kernels, std::span(row, size));
      for (int c = 0; c < size; c += strip_rows) std::copy_n(row + c, strip_rows, &x.at(t, c));
    });
    context.pool.run(size / tile, [&](int index, int thread) {
      const ops::Rows transposed{context.scratch[thread].take(tile * tokens)[0], tile, tokens};
      for (int t = 0; t < tokens; ++t) {
        for (int r = 0; r < tile; ++r) transposed[r][t] = x.at(t, index * tile + r);
      }
      for (int column = index * tile; column < size; column += tile) {
        x.add_product(kernels, transposed, 0, tokens, column, {sums[index * tile], tile, size});
      }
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
