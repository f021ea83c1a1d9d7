// A slot holds the row of Z at position p in place p % reach, so a step writes only its own rows.

#include "cpu/ops/ngrams.h"

#include <algorithm>
#include <cmath>

namespace weir::cpu {
namespace {

float* kept_row(const ops::NgramInjection& op, int slot, int position) {
  return reinterpret_cast<float*>(op.states[slot]) +
         static_cast<std::size_t>(position % op.reach()) * op.z.width;
}

/// streams += U, and Z.
void gate_value(const Context& context, const ops::NgramInjection& op, int row, float* room) {
  const Kernels& kernels = context.kernels;
  const int width = op.z.width;
  const int size = op.values.width;
  float* const keys = op.keys[row];
  context.normalise(keys, op.key_norm, keys, width);
  context.normalise(op.streams[row], op.query_norm, room, width);
  for (int at = 0; at < width; at += size) {
    float score = 0;
    kernels.dots(keys + at, 1, room + at, size, &score);
    score /= std::sqrt(static_cast<float>(size));
    if (score != 0) score = std::copysign(std::sqrt(std::max(std::abs(score), 1e-6F)), score);
    float gate = 1;
    kernels.sigmoid_gate(&score, &gate, &gate, 1);
    kernels.scale(op.values[row], gate, nullptr, room + at, size);
  }
  kernels.blend(room, 1, op.streams[row], 1, op.streams[row], width);
  context.normalise(room, op.conv_norm, op.z[row], width);
}

/// streams += silu(conv ∗ Z).
void convolve_row(const Context& context, const ops::NgramInjection& op,
                  const ops::Segment& segment, int row, Scratch& scratch) {
  const Kernels& kernels = context.kernels;
  const int width = op.z.width;
  const auto [sum, term] = scratch.take(width, width);
  std::fill_n(sum, width, 0.F);
  for (int tap = 0; tap < op.taps; ++tap) {
    const int token = row - segment.first_row - (op.taps - 1 - tap) * op.dilation;
    const int position = segment.position + token;
    if (position < 0 || (token < 0 && segment.state_from == ops::no_slot)) continue;
    const float* z =
        token >= 0 ? op.z[segment.first_row + token] : kept_row(op, segment.state_from, position);
    kernels.scale(z, 1, op.conv + static_cast<std::size_t>(tap) * width, term, width);
    kernels.blend(term, 1, sum, 1, sum, width);
  }
  kernels.sigmoid_gate(sum, sum, sum, width);
  kernels.blend(sum, 1, op.streams[row], 1, op.streams[row], width);
}

void commit_rows(const ops::NgramInjection& op, const ops::Segment& segment) {
  if (segment.state_to == ops::no_slot) return;
  std::byte* const to = op.states[segment.state_to];
  if (segment.state_from == ops::no_slot) {
    std::fill_n(to, op.state_bytes(), std::byte{});
  } else if (segment.state_from != segment.state_to) {
    std::copy_n(op.states[segment.state_from], op.state_bytes(), to);
  }
  for (int t = std::max(0, segment.rows - op.reach()); t < segment.rows; ++t) {
    std::copy_n(op.z[segment.first_row + t], op.z.width,
                kept_row(op, segment.state_to, segment.position + t));
  }
}

}  // namespace

void inject_ngrams(Context& context, const ops::Batch& batch, const ops::NgramInjection& op) {
  ThreadPool& pool = context.pool;
  pool.run(op.streams.count, [&](int row, int thread) {
    gate_value(context, op, row, context.scratch[thread].take(op.z.width)[0]);
  });
  pool.run(op.streams.count, [&](int row, int thread) {
    convolve_row(context, op, batch.segment_of(row), row, context.scratch[thread]);
  });
  pool.run(static_cast<int>(batch.segments.size()),
           [&](int segment, int) { commit_rows(op, batch.segments[segment]); });
}

}  // namespace weir::cpu
