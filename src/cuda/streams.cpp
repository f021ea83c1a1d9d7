#include "cuda/streams.h"

#include <array>

#include "cuda/norm.h"

namespace weir::cuda {

/// Every term has N / n, so the norm divides once for them all.
void read_streams(Context& context, Scratch& scratch, Products& products,
                  const ops::StreamRead& op) {
  const auto& [norm, down, up, inject] = op.connection;
  const int count = op.streams.count;
  const std::size_t size = std::size_t{1} * count * op.streams.width;
  const auto memory = scratch.take<float, float, float>(size, count * down->rows, size);
  const ops::Rows normed{std::get<0>(memory), count, op.streams.width};
  const ops::Rows low{std::get<1>(memory), count, down->rows};
  const ops::Rows gates{std::get<2>(memory), count, op.streams.width};

  normalise(context.queue, {op.streams, norm}, normed, 1.F / static_cast<float>(norm.groups));
  products.project({normed, {}, op.segments}, std::array{ops::Projection{down, low}});
  products.project({low, {}, op.segments}, std::array{ops::Projection{up, gates}},
                   Products::Before::silu);
  const MixArgs args{normed, gates, inject, op.out, op.gains, op.sums};
  context.queue.launch(kernel::mix_streams, std::int64_t{count} * args.blocks(), args);
}

void write_streams(Context& context, const ops::StreamWrite& op) {
  context.queue.launch(kernel::write_streams,
                       std::int64_t{op.streams.count} * row_parts(op.streams.width), op);
}

void inject_ngrams(Context& context, const ops::Batch& batch, const ops::NgramInjection& op) {
  context.pager.begin_operation();
  for (const ops::Segment& segment : batch.segments)
    context.pager.touch_states(op.states, segment, op.state_bytes());
  const NgramArgs args{op, batch.device_segments, static_cast<int>(batch.segments.size())};
  const std::int64_t rows = op.streams.count;
  const std::int64_t parts = row_parts(op.z.width);
  context.queue.launch(kernel::ngram_gate, rows * op.key_norm.groups, args);
  context.queue.launch(kernel::ngram_convolve, rows * parts, args);
  context.queue.launch(kernel::ngram_commit, parts * args.segment_count * op.reach(), args);
}

}  // namespace weir::cuda
