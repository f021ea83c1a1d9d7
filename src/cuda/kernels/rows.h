// The small kernels.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/row_args.h"

namespace weir::cuda::kernels {

/// A thread's value, where each has one. The column may be past the row's end.
struct RowColumn {
  WEIR_DEVICE explicit RowColumn(int width)
      : row(block_index() / row_parts(width)),
        column(block_index() % row_parts(width) * row_threads + thread_index()) {}

  int row;
  int column;
};

/// The sum of `term(i)` over a row, by a thread block.
template <class Term>
WEIR_DEVICE float sum_over(int width, const Term& term) {
  float sum = 0;
#pragma unroll 4
  for (int i = thread_index(); i < width; i += row_threads) sum += term(i);
  return fold_block<Fold::sum>(sum, shared_memory<MapShared>().room);
}

WEIR_DEVICE float activate(float x, ops::Activation activation) {
  if (activation == ops::Activation::gelu_erf) return x / 2 * (1 + erff(x * 0.70710678F));
  if (activation == ops::Activation::none) return x;
  return x *
         sigmoid(1.59576912F * (x + 0.044715F * x * x * x));  // (1 + tanh y) / 2 is sigmoid(2y).
}

/// A thread block for each row: a gather, a norm, a bias and an activation, each if it is wanted.
WEIR_DEVICE void map_rows(const MapArgs& args) {
  await_inputs();
  const ops::Rowwise& op = args.op;
  const float* in =
      row_of(op.in, args.indices ? load(args.indices + block_index()) : block_index());
  const int width = op.in.width;
  const auto mean_of = [&](const auto& term) {
    return sum_over(width, [&](int i) { return term(load(in + i)); }) / width;
  };
  const int group = block_index() % op.norm.groups * width;
  float mean = 0;
  float factor = 1;
  if (op.norm.weights) {
    if (args.centre) mean = mean_of([](float x) { return x; });
    factor = args.gain /
             sqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + op.norm.epsilon);
  }

  constexpr int run = 4;  // Loads that overlap. `out` may be `in`, so none may pass a store.
  for (int first = thread_index(); first < width; first += run * row_threads) {
    float x[run];
#pragma unroll
    for (int j = 0; j < run; ++j) {
      const int i = first + j * row_threads;
      x[j] = i < width ? load(in + i) : 0;
      if (op.norm.weights && i < width)
        x[j] = (x[j] - mean) * factor * load(op.norm.weights + group + i);
      if (op.bias && i < width) x[j] += load(op.bias + i);
    }
#pragma unroll
    for (int j = 0; j < run; ++j) {
      const int i = first + j * row_threads;
      if (i < width) store(row_of(op.out, block_index()) + i, activate(x[j], op.activation));
    }
  }
}

WEIR_DEVICE void convolve_blocks(const ops::BlockConvolution& op) {
  await_inputs();
  const int width = op.x.width;
  const auto [row, column] = RowColumn(width);
  if (column >= width) return;
  const float* gains = row_of(op.gains, row) + op.first_gain + column / op.group;
  float* out = row_of(op.out, row) + column;
  float sum = 0;
  for (int tap = 0; tap < lesser(op.taps, row % op.block + 1); ++tap) {
    const float weight =
        load(op.base + tap * width + column) + load(gains + tap * (width / op.group));
    sum = fmaf(weight, load(row_of(op.x, row - tap) + column), sum);
  }
  store(out, op.add ? load(out) + sum : sum);
}

template <class Unit>
WEIR_DEVICE void copy_units(const std::byte* from, std::byte* to, int bytes) {
  constexpr int run = 4;
  const int count = bytes / sizeof(Unit);
  for (int first = thread_index(); first < count; first += run * row_threads) {
    Unit units[run];
#pragma unroll
    for (int j = 0; j < run; ++j) {
      units[j] = load(as<Unit>(from) + lesser(first + j * row_threads, count - 1));
    }
#pragma unroll
    for (int j = 0; j < run; ++j) {
      if (first + j * row_threads < count) store(as<Unit>(to) + first + j * row_threads, units[j]);
    }
  }
}

/// As a kernel, a copy keeps its place among the others in a graph.
WEIR_DEVICE void copy(const CopyArgs& args) {
  await_inputs();
  const std::size_t at = std::size_t{copy_piece} * block_index();
  const int bytes = static_cast<int>(lesser<std::size_t>(copy_piece, args.bytes - at));
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(args.from) |
                              reinterpret_cast<std::uintptr_t>(args.to) | args.bytes;
  if (bits % 16 == 0) {
    copy_units<Words<4>>(args.from + at, args.to + at, bytes);
  } else {
    copy_units<std::byte>(args.from + at, args.to + at, bytes);
  }
}

// The probes store only on a condition that the compiler cannot rule out.

WEIR_DEVICE void probe_read(const ProbeArgs& args) {
  await_inputs();
  const Words<4>* from = args.memory + std::size_t{row_threads} * args.count * block_index();
  Word seen = 0;
#pragma unroll 8
  for (int i = 0; i < args.count; ++i) {
    const Words<4> words = load_weights(from + i * row_threads + thread_index());
    seen += words[0] ^ words[1] ^ words[2] ^ words[3];
  }
  if (seen == 1) store(args.memory, {});
}

WEIR_DEVICE void probe_int8(const ProbeArgs& args) {
  await_inputs();
  const Words<4> factor = load(args.memory + thread_index());
  int sums[probe_rounds][4] = {};
  for (int i = 0; i < args.count; ++i) {
#pragma unroll
    for (int j = 0; j < probe_rounds; ++j) mma_i8(sums[j], factor, factor[0] + j, factor[1]);
  }
  int seen = 0;
#pragma unroll
  for (int j = 0; j < probe_rounds; ++j) seen ^= sums[j][0];
  if (seen == 1) store(args.memory, {});
}

}  // namespace weir::cuda::kernels
