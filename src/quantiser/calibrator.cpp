#include "quantiser/calibrator.h"

#include <algorithm>
#include <numeric>

#include "cpu/ops/streams.h"
#include "os/system.h"

namespace weir::quantiser {
namespace {

struct NotedMatrix final : ops::Matrix {
  explicit NotedMatrix(const MatrixSource& stored)
      : Matrix(stored.rows(), stored.columns()), source(stored) {}

  const MatrixSource& source;
};

class RoundedMatrix final : public RotatedSource {
 public:
  RoundedMatrix(RotatedRows all, int width)
      : RotatedSource(all.bits, all.rows, width), all_(std::move(all)) {}

  RotatedRows read_rotated(int first_row, int count) const override {
    RotatedRows part(bits(), count, columns());
    const auto copy = [&](const auto& from, auto& to) {
      std::copy_n(from.begin() + to.size() / count * first_row, to.size(), to.begin());
    };
    copy(all_.codes, part.codes);
    copy(all_.group_scales, part.group_scales);
    copy(all_.block_scales, part.block_scales);
    return part;
  }

 private:
  RotatedRows all_;
};

struct HostRows {
  HostRows(int count, int width)
      : memory(static_cast<std::size_t>(count) * width), rows{memory.data(), count, width} {}

  std::vector<float> memory;
  ops::Rows rows;
};

/// The tokens that score an expert highest, in their order. Few tokens are routed to any one
/// expert, so those that came close count too.
std::vector<std::int32_t> likeliest_tokens(ops::Rows logits, int expert, int count) {
  std::vector<std::int32_t> tokens(logits.count);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(),
                           [&](int token) { return logits[token][expert]; });
  tokens.resize(std::min(count, logits.count));
  std::ranges::sort(tokens);
  return tokens;
}

}  // namespace

// Apart from the CPU's arena, which then empties whenever the matrices in use are dropped.
std::shared_ptr<std::byte> Calibrator::allocate_bytes(std::size_t bytes) {
  return system::reserve_pages(bytes);
}

std::unique_ptr<ops::Matrix> Calibrator::pack(const MatrixSource& source, ops::WeightFormat) {
  return std::make_unique<NotedMatrix>(source);
}

void Calibrator::project(const ops::Input& input,
                         std::initializer_list<ops::Projection> projections) {
  const Hessian hessian = measure_hessian(context_, input, damping_);
  for (const auto& [weights, out, add] : projections)
    inner_.project(input, {{realise(weights, hessian), out, add}});
  in_use_.clear();
}

void Calibrator::feed_forward(const ops::Input& input, const ops::FeedForward& weights,
                              ops::Rows residual) {
  realise(weights, input, measure_hessian(context_, input, damping_), residual);
  in_use_.clear();
}

void Calibrator::mix_experts(const ops::Input& input, const ops::Experts& weights,
                             ops::Rows residual) {
  const Hessian hessian = measure_hessian(context_, input, damping_);
  ops::Experts experts = weights;
  experts.router = realise(weights.router, hessian);
  if (weights.shared_gate) {
    experts.shared_gate = realise(weights.shared_gate, hessian);
    experts.shared = realise(weights.shared, input, hessian);
  }
  const HostRows logits(input.x.count, weights.router->rows);
  inner_.project(input, {{experts.router, logits.rows}});
  std::vector<ops::FeedForward> routed;
  for (const ops::FeedForward& expert : weights.routed) {
    const std::vector<std::int32_t> tokens =
        likeliest_tokens(logits.rows, static_cast<int>(routed.size()), 4 * expert.up->rows);
    const HostRows picked(static_cast<int>(tokens.size()), input.x.width);
    inner_.gather(input.x, tokens.data(), picked.rows);
    routed.push_back(realise(expert, {picked.rows, input.norm}, hessian));
  }
  experts.routed = routed;
  inner_.mix_experts(input, experts, residual);
  in_use_.clear();
}

void Calibrator::read_streams(const ops::StreamRead& op) {
  ops::StreamRead rounded = op;
  auto& [norm, down, up, inject] = rounded.connection;
  const ops::Input input{op.streams, norm};
  down = realise(down, measure_hessian(context_, input, damping_));
  const HostRows low(op.streams.count, down->rows);
  inner_.project(input, {{down, low.rows}});
  cpu::activate_low_rank(context_, low.rows, norm.groups);
  up = realise(up, measure_hessian(context_, {low.rows}, damping_));
  inner_.read_streams(rounded);
  in_use_.clear();
}

const ops::Matrix* Calibrator::realise(const ops::Matrix* noted, const Hessian& hessian) {
  const RoundedMatrix rounded(round_(static_cast<const NotedMatrix*>(noted)->source, hessian),
                              noted->columns);
  return in_use_
      .emplace_back(
          inner_.pack(rounded, rounded.bits() == 4 ? ops::WeightFormat::q4 : ops::WeightFormat::q8))
      .get();
}

ops::FeedForward Calibrator::realise(const ops::FeedForward& noted, const ops::Input& input,
                                     const Hessian& hessian, ops::Rows residual) {
  const ops::Matrix* gate = realise(noted.gate, hessian);
  const ops::Matrix* up = realise(noted.up, hessian);
  const HostRows gates(input.x.count, up->rows);
  const HostRows hidden(input.x.count, up->rows);
  inner_.project(input, {{gate, gates.rows}, {up, hidden.rows}});
  context_.pool.run(input.x.count, [&](int row, int) {
    context_.kernels.silu_gate(gates.rows[row], hidden.rows[row], hidden.rows[row], up->rows);
  });
  const ops::Matrix* down = realise(noted.down, measure_hessian(context_, {hidden.rows}, damping_));
  if (residual.data) inner_.project({hidden.rows}, {{down, residual, true}});
  return {gate, up, down};
}

}  // namespace weir::quantiser
