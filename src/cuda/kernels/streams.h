// Hyper-connections, apart from their products, and the n-gram embedding that joins the streams.
#pragma once

#include "cuda/kernels/rows.h"

namespace weir::cuda::kernels {

/// A token's first thread blocks share its columns, and the others have a gain each.
WEIR_DEVICE void mix_streams(const MixArgs& args) {
  await_inputs();
  const int size = args.out.width;
  const int width = args.normed.width;
  const int row = block_index() / args.blocks();
  const int part = block_index() % args.blocks();
  const float* normed = row_of(args.normed, row);
  if (const int stream = part - row_parts(size); stream >= 0) {
    const float* weights = args.inject + stream * width;
    const float sum =
        sum_over(width, [&](int i) { return load_weights(weights + i) * load(normed + i); });
    if (thread_index() == 0) store(row_of(args.gains, row) + stream, 2 * sigmoid(sum));
    return;
  }
  const int column = part * row_threads + thread_index();
  if (column >= size) return;
  float sum = 0;
#pragma unroll 4
  for (int i = column; i < width; i += size)
    sum = fmaf(sigmoid(load(row_of(args.gates, row) + i)), load(normed + i), sum);
  store(row_of(args.out, row) + column, sum);
  if (args.inject) store(row_of(args.sums, row) + column, 0.F);
}

WEIR_DEVICE void write_streams(const ops::StreamWrite& op) {
  await_inputs();
  const RowColumn at(op.streams.width);
  if (at.column >= op.streams.width) return;
  float* to = row_of(op.streams, at.row) + at.column;
  store(to, fmaf(load(row_of(op.gains, at.row) + at.column / op.sums.width),
                 load(row_of(op.sums, at.row) + at.column % op.sums.width), load(to)));
}

/// streams += U, and Z. A thread block has one stream of one token.
WEIR_DEVICE void ngram_gate(const NgramArgs& args) {
  await_inputs();
  const ops::NgramInjection& op = args.op;
  const int size = op.values.width;
  const int row = block_index() / op.key_norm.groups;
  const int first = block_index() % op.key_norm.groups * size;
  const float* keys = row_of(op.keys, row) + first;
  const float* values = row_of(op.values, row);
  float* stream = row_of(op.streams, row) + first;
  const auto factor_of = [&](const float* x, float gain, const ops::Norm& norm) {
    const float squares = sum_over(size, [&](int i) { return load(x + i) * load(x + i); });
    return 1 / sqrtf(gain * gain * squares / size + norm.epsilon);
  };
  const auto weight = [&](const ops::Norm& norm, int i) {
    return load_weights(norm.weights + first + i);
  };

  float score = sum_over(size, [&](int i) {
    return load(keys + i) * weight(op.key_norm, i) * load(stream + i) * weight(op.query_norm, i);
  });
  score *= factor_of(keys, 1, op.key_norm) / sqrtf(size);
  score *= factor_of(stream, 1, op.query_norm);
  const float root = sqrtf(fmaxf(fabsf(score), 1e-6F));
  const float gate = sigmoid(score > 0 ? root : score < 0 ? -root : score);
  const float factor = factor_of(values, gate, op.conv_norm);
  for (int i = thread_index(); i < size; i += row_threads) {
    const float gated = gate * load(values + i);
    store(stream + i, load(stream + i) + gated);
    store(row_of(op.z, row) + first + i, gated * factor * weight(op.conv_norm, i));
  }
}

/// A slot holds the row of Z at position p in place p % reach.
WEIR_DEVICE float* kept_z(const ops::NgramInjection& op, int slot, int position, int column) {
  return as<float>(share_of(op.states, slot)) + position % op.reach() * op.z.width + column;
}

/// Z at one of a segment's tokens, or at one within reach before it.
WEIR_DEVICE float read_z(const ops::NgramInjection& op, const ops::Segment& segment, int token,
                         int column) {
  if (token >= 0) return load(row_of(op.z, segment.first_row + token) + column);
  if (segment.position + token < 0 || segment.state_from == ops::no_slot) return 0;
  return load(kept_z(op, segment.state_from, segment.position + token, column));
}

/// streams += silu(conv ∗ Z).
WEIR_DEVICE void ngram_convolve(const NgramArgs& args) {
  await_inputs();
  const ops::NgramInjection& op = args.op;
  const RowColumn at(op.z.width);
  if (at.column >= op.z.width) return;
  int index = args.segment_count - 1;
  while (load(&args.segments[index].first_row) > at.row) --index;
  const ops::Segment segment = load(args.segments + index);
  float sum = 0;
  for (int tap = 0; tap < op.taps; ++tap) {
    const int token = at.row - segment.first_row - (op.taps - 1 - tap) * op.dilation;
    sum = fmaf(load_weights(op.conv + tap * op.z.width + at.column),
               read_z(op, segment, token, at.column), sum);
  }
  float* to = row_of(op.streams, at.row) + at.column;
  store(to, load(to) + silu(sum));
}

/// Its rows are the last `reach` tokens of each segment's sequence.
WEIR_DEVICE void ngram_commit(const NgramArgs& args) {
  await_inputs();
  const ops::NgramInjection& op = args.op;
  const RowColumn at(op.z.width);
  const ops::Segment segment = load(args.segments + at.row / op.reach());
  if (at.column >= op.z.width || segment.state_to == ops::no_slot) return;
  const int token = segment.rows - 1 - at.row % op.reach();
  store(kept_z(op, segment.state_to, segment.position + token + op.reach(), at.column),
        read_z(op, segment, token, at.column));
}

}  // namespace weir::cuda::kernels
