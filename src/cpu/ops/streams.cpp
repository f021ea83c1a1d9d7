#include "cpu/ops/streams.h"

#include <algorithm>

namespace weir::cpu {
namespace {

constexpr int thread_rows = 48;  // Their streams and gates stay in the caches for all three passes.

}  // namespace

void activate_low_rank(Context& context, ops::Rows x, int streams) {
  const auto activate = [&](int row, int) {
    context.kernels.scale(x[row], 1.F / static_cast<float>(streams), nullptr, x[row], x.width);
    context.kernels.sigmoid_gate(x[row], x[row], x[row], x.width);
  };
  context.pool.run(x.count, activate, {.spread = x.count > thread_rows});
}

void Streams::read(const ops::StreamRead& op) {
  const auto& [norm, down, up, inject] = op.connection;
  const int width = op.streams.width;
  const int most = thread_rows * context_.pool.size();
  const int each = divide_up(op.streams.count, std::max(1, divide_up(op.streams.count, most)));
  for (int first = 0; first < op.streams.count; first += each) {
    const int count = std::min(each, op.streams.count - first);
    const auto room = scratch_.take(count * down->rows, std::size_t{1} * count * width);
    const ops::Input streams{{op.streams[first], count, width}, norm};
    const ops::Input low{{room[0], count, down->rows}};
    const ops::Rows gates{room[1], count, width};
    products_.run({{{.input = &streams, .weights = down, .out = low.x}}});
    activate_low_rank(context_, low.x, norm.groups);
    products_.run({{{.input = &low, .weights = up, .out = gates}}});
    context_.pool.run(count, [&](int row, int thread) {
      mix(op, first + row, gates[row], context_.scratch[thread].take(width)[0]);
    });
  }
}

void Streams::mix(const ops::StreamRead& op, int row, const float* gates, float* normed) const {
  const Kernels& kernels = context_.kernels;
  const int streams = op.connection.norm.groups;
  const int size = op.out.width;
  const float share = 1.F / static_cast<float>(streams);
  context_.normalise(op.streams[row], op.connection.norm, normed, op.streams.width);
  if (op.connection.inject) {
    float* const gains = op.gains[row];
    kernels.dots(op.connection.inject, streams, normed, op.streams.width, gains);
    kernels.scale(gains, share, nullptr, gains, streams);
    constexpr float two = 2;
    for (int s = 0; s < streams; ++s) kernels.sigmoid_gate(gains + s, &two, gains + s, 1);
    std::fill_n(op.sums[row], size, 0.F);
  }
  kernels.sigmoid_gate(gates, normed, normed, op.streams.width);
  kernels.scale(normed, share, nullptr, op.out[row], size);
  for (int s = 1; s < streams; ++s) {
    kernels.blend(normed + s * size, share, op.out[row], 1, op.out[row], size);
  }
}

void Streams::write(const ops::StreamWrite& op) {
  const int size = op.sums.width;
  context_.pool.run(op.streams.count, [&](int row, int) {
    for (int s = 0; s < op.gains.width; ++s) {
      float* const stream = op.streams[row] + s * size;
      context_.kernels.blend(op.sums[row], op.gains[row][s], stream, 1, stream, size);
    }
  });
}

}  // namespace weir::cpu
