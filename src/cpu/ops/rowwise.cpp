#include "cpu/ops/rowwise.h"

#include <algorithm>
#include <array>

namespace weir::cpu {
namespace {

constexpr int task_rows = 16;

/// One source for every instruction set. The lanes let a compiler vectorise it in this order.
float mean_of(const float* x, int n) {
  std::array<float, virtual_lanes> lanes{};
  int i = 0;
  for (; i + virtual_lanes <= n; i += virtual_lanes) {
    for (int lane = 0; lane < virtual_lanes; ++lane) lanes[lane] += x[i + lane];
  }
  float sum = 0;
  for (; i < n; ++i) sum += x[i];
  for (const float lane : lanes) sum += lane;
  return sum / static_cast<float>(n);
}

void transform_row(const Context& context, const ops::Rowwise& op, const float* x, float* out) {
  const Kernels& kernels = context.kernels;
  const int n = op.in.width;
  if (op.norm.weights) {
    std::transform(x, x + n, out, [mean = mean_of(x, n)](float value) { return value - mean; });
    context.normalise(out, op.norm, out, n);
    x = out;
  }
  kernels.blend(x, 1, op.bias, 1, out, n);
  if (op.activation == ops::Activation::gelu_tanh) kernels.gelu_tanh(out, n);
  if (op.activation == ops::Activation::gelu_erf) kernels.gelu_erf(out, n);
}

}  // namespace

void rowwise(Context& context, const ops::Rowwise& op) {
  context.pool.run(divide_up(op.in.count, task_rows), [&](int task, int) {
    const int end = std::min((task + 1) * task_rows, op.in.count);
    for (int row = task * task_rows; row < end; ++row) {
      transform_row(context, op, op.in[row], op.out[row]);
    }
  });
}

}  // namespace weir::cpu
