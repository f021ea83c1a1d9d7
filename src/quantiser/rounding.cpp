#include "quantiser/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace weir::quantiser {
namespace {

using cpu::strip_rows;

constexpr int task_strips = 4;
constexpr int task_rows = task_strips * strip_rows;

// The codes at which a group's extreme weight is tried. Past the ends of the range, it is clipped.
constexpr std::array places_q4 = {-6.6F, -6.9F, -7.2F, -7.4F, -7.6F, -7.8F, -8.0F,
                                  -8.2F, -8.4F, -8.6F, -8.9F, -9.2F, -9.6F, 6.4F,
                                  6.7F,  7.0F,  7.3F,  7.6F,  7.9F,  8.3F};
constexpr std::array places_q8 = {126.F, 123.F, 119.F, 112.F, 100.F};

/// One task's rows, which depend on no others. Its arrays are [strip][column][16].
class RowsRounder {
 public:
  RowsRounder(const cpu::Kernels& kernels, const Hessian& hessian, int first_row, RotatedRows& out)
      : kernels_(kernels),
        hessian_(hessian),
        out_(out),
        size_(hessian.size),
        first_row_(first_row),
        rows_(std::min(task_rows, out.rows - first_row)),
        strips_(divide_up(rows_, strip_rows)),
        highest_(out.bits == 4 ? 7 : 127) {}

  void run(const MatrixSource& source, cpu::Scratch& scratch) {
    const auto [weights, errors, row] = scratch.take(task_rows * size_, task_rows * size_, size_);
    weights_ = weights;
    errors_ = errors;
    read(source, errors, row);
    for (int first = (size_ - 1) / block_columns * block_columns; first >= 0;
         first -= block_columns) {
      const int end = std::min(first + block_columns, size_);
      choose_block_scales(first, end);
      for (int group = end - group_columns; group >= first; group -= group_columns)
        round_group(group);
    }
  }

 private:
  std::size_t at(int row, int column) const {
    return (static_cast<std::size_t>(row / strip_rows) * size_ + column) * strip_rows +
           row % strip_rows;
  }

  void read(const MatrixSource& source, float* buffer, float* row) const {
    const int width = source.columns();
    source.read(first_row_, std::span(buffer, static_cast<std::size_t>(rows_) * width));
    std::fill_n(weights_, task_rows * size_, 0.F);
    for (int r = 0; r < rows_; ++r) {
      std::fill(std::copy_n(buffer + r * width, width, row), row + size_, 0.F);
      if (!std::isfinite(kernels_.sum_of_squares(row, size_))) {
        fail(ErrorKind::bad_model,
             "the model holds a weight that is not finite; download it again");
      }
      rotate_row(kernels_, std::span(row, size_));
      for (int first = 0; first < size_; first += block_columns) {
        const int columns = std::min(block_columns, size_ - first);
        const float inverse = 1.F / rotation_size(columns);
        for (int c = first; c < first + columns; ++c) weights_[at(r, c)] = row[c] * inverse;
      }
    }
  }

  /// With room for what feedback adds to a weight.
  void choose_block_scales(int first, int end) {
    for (int r = 0; r < rows_; ++r) {
      float largest = 0;
      for (int c = first; c < end; ++c) largest = std::max(largest, std::abs(weights_[at(r, c)]));
      block_scales_[r] = 1.5F * largest / (highest_ * 127);
      out_.block_scales[row(r) * RotatedRows::blocks(size_) + first / block_columns] =
          block_scales_[r];
    }
  }

  void round_group(int first) {
    const int end = first + group_columns;
    std::array<float, group_columns * task_rows> targets;
    std::array<float, group_columns * group_columns> coupling;
    for (int k = 0; k < group_columns; ++k) {
      for (int r = 0; r < task_rows; r += strip_rows) {
        std::copy_n(weights_ + at(r, first + k), strip_rows, &targets[k * task_rows + r]);
      }
      for (int j = 0; j < k; ++j)
        coupling[k * group_columns + j] = hessian_.row(first + j)[first + k];
    }
    for (int column = end; column < size_; column += block_columns) {
      kernels_.multiply(cpu::StripProduct<float>{.a = hessian_.row(first) + column,
                                                 .a_stride = static_cast<std::size_t>(size_),
                                                 .rows = group_columns,
                                                 .depth = std::min(block_columns, size_ - column),
                                                 .b = errors_ + at(0, column),
                                                 .strip_stride = at(strip_rows, 0),
                                                 .strips = strips_,
                                                 .c = targets.data(),
                                                 .c_stride = task_rows,
                                                 .add = true});
    }

    const auto places = out_.bits == 4 ? std::span<const float>(places_q4) : places_q8;
    for (int strip = 0; strip < rows_; strip += strip_rows) {
      std::array<std::int8_t, group_columns * strip_rows> codes;
      std::array<std::int8_t, strip_rows> scales;
      kernels_.round_group({.weights = weights_ + at(strip, first),
                            .targets = &targets[strip],
                            .stride = task_rows,
                            .coupling = coupling.data(),
                            .importance = &hessian_.importance[first],
                            .block_scales = &block_scales_[strip],
                            .places = places.data(),
                            .place_count = static_cast<int>(places.size()),
                            .lowest = out_.bits == 4 ? -8 : -highest_,
                            .highest = highest_,
                            .codes = codes.data(),
                            .group_scales = scales.data(),
                            .errors = errors_ + at(strip, first)});
      for (int r = 0; r < std::min(strip_rows, rows_ - strip); ++r) {
        out_.group_scales[row(strip + r) * RotatedRows::groups(size_) + first / group_columns] =
            scales[r];
        for (int k = 0; k < group_columns; ++k)
          out_.set_code(first_row_ + strip + r, first + k, codes[k * strip_rows + r]);
      }
    }
  }

  std::size_t row(int r) const { return first_row_ + r; }

  const cpu::Kernels& kernels_;
  const Hessian& hessian_;
  RotatedRows& out_;
  const int size_;
  const int first_row_;
  const int rows_;
  const int strips_;
  const float highest_;
  float* weights_ = nullptr;
  float* errors_ = nullptr;
  std::array<float, task_rows> block_scales_{};
};

}  // namespace

RotatedRows round_matrix(cpu::Context& context, const MatrixSource& source, const Hessian& hessian,
                         int bits) {
  RotatedRows out(bits, source.rows(), source.columns());
  context.pool.run(divide_up(source.rows(), task_rows), [&](int task, int thread) {
    RowsRounder(context.kernels, hessian, task * task_rows, out)
        .run(source, context.scratch[thread]);
  });
  return out;
}

}  // namespace weir::quantiser
