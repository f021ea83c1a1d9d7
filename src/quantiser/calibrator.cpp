#include "quantiser/calibrator.h"

#include "cpu/ops/streams.h"
#include "os/system.h"

namespace weir::quantiser {
namespace {

struct HostRows {
  HostRows(int count, int width)
      : memory(static_cast<std::size_t>(count) * width), rows{memory.data(), count, width} {}

  std::vector<float> memory;
  ops::Rows rows;
};

}  // namespace

Calibrator::Calibrator(Rounder& rounder) : ForwardingDevice(rounder.device()), rounder_(rounder) {
  for (int thread = 0; thread < rounder.context().pool.size(); ++thread)
    soloists_.push_back(rounder.on_one_thread());
}

// Apart from the CPU's arena, which then empties whenever the matrices in use are dropped.
std::shared_ptr<std::byte> Calibrator::allocate_bytes(std::size_t bytes) {
  return system::reserve_pages(bytes);
}

std::unique_ptr<ops::Matrix> Calibrator::pack(const MatrixSource& source, ops::WeightFormat) {
  return std::make_unique<NotedMatrix>(source);
}

void Calibrator::project(const ops::Input& input,
                         std::initializer_list<ops::Projection> projections) {
  const Hessian hessian = rounder_.measure(input);
  for (const auto& [weights, out, add] : projections)
    inner_.project(input, {{rounder_.realise(weights, hessian), out, add}});
  rounder_.forget();
}

void Calibrator::feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                              ops::Rows residual) {
  rounder_.realise(weights, input, rounder_.measure(input), residual);
  rounder_.forget();
}

void Calibrator::mix_experts(const ops::Input& input, const ops::Experts& weights,
                             ops::Rows residual) {
  const Hessian hessian = rounder_.measure(input);
  ops::Experts experts = weights;
  experts.router = rounder_.realise(weights.router, hessian);
  if (weights.shared_gate) {
    experts.shared_gate = rounder_.realise(weights.shared_gate, hessian);
    experts.shared = rounder_.realise(weights.shared, input, hessian);
  }
  const HostRows logits(input.x.count, weights.router->rows);
  inner_.project(input, {{experts.router, logits.rows}});
  std::vector<ops::FeedForward> routed(weights.routed.size());
  rounder_.context().pool.run(static_cast<int>(routed.size()), [&](int expert, int thread) {
    routed[expert] = soloists_[thread].realise_expert(weights.routed[expert], input, hessian,
                                                      logits.rows, expert);
  });
  experts.routed = routed;
  inner_.mix_experts(input, experts, residual);
  for (Rounder& soloist : soloists_) soloist.forget();
  rounder_.forget();
}

void Calibrator::read_streams(const ops::StreamRead& op) {
  ops::StreamRead rounded = op;
  auto& [norm, down, up, inject] = rounded.connection;
  const ops::Input input{op.streams, norm};
  down = rounder_.realise(down, rounder_.measure(input));
  const HostRows low(op.streams.count, down->rows);
  inner_.project(input, {{down, low.rows}});
  cpu::activate_low_rank(rounder_.context(), low.rows, norm.groups);
  up = rounder_.realise(up, rounder_.measure({low.rows}));
  inner_.read_streams(rounded);
  rounder_.forget();
}

}  // namespace weir::quantiser
