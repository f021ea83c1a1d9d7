#include "quantiser/rounder.h"

#include <algorithm>
#include <utility>

#include "cpu/device.h"

namespace weir::quantiser {
namespace {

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

/// The tokens that score an expert highest, in their order. Few tokens are routed to any one
/// expert, so those that came close count too.
std::vector<std::int32_t> likeliest_tokens(ops::Rows logits, int expert, int count) {
  std::vector<std::pair<float, std::int32_t>> ranks(logits.count);
  for (int token = 0; token < logits.count; ++token) ranks[token] = {-logits[token][expert], token};
  std::vector<std::int32_t> tokens(std::min(count, logits.count));
  std::ranges::nth_element(ranks, ranks.begin() + std::ssize(tokens));
  for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = ranks[i].second;
  std::ranges::sort(tokens);
  return tokens;
}

}  // namespace

Rounder::Rounder(const cpu::Kernels& kernels, int threads, float damping, Round round)
    : context_(kernels, threads),
      device_(cpu::make_device(kernels, context_.share_of_pool)),
      damping_(damping),
      round_(std::move(round)) {}

const ops::Matrix* Rounder::realise(const ops::Matrix* noted, const Hessian& hessian) {
  const MatrixSource& source = static_cast<const NotedMatrix*>(noted)->source;
  const RoundedMatrix rounded(round_(context_, source, hessian), noted->columns);
  const auto format = rounded.bits() == 4 ? ops::WeightFormat::q4 : ops::WeightFormat::q8;
  return in_use_.emplace_back(device_->pack(rounded, format)).get();
}

ops::FeedForward Rounder::realise(const ops::FeedForward& noted, const ops::Input& input,
                                  const Hessian& hessian, ops::Rows residual) {
  const ops::Matrix* gate = realise(noted.gate, hessian);
  const ops::Matrix* up = realise(noted.up, hessian);
  const std::size_t size = static_cast<std::size_t>(input.x.count) * up->rows;
  const auto memory = hidden_.take(size, size);
  const ops::Rows gates{memory[0], input.x.count, up->rows};
  const ops::Rows hidden{memory[1], input.x.count, up->rows};
  device_->project(input, {{gate, gates}, {up, hidden}});
  context_.pool.run(input.x.count, [&](int row, int) {
    context_.kernels.silu_gate(gates[row], hidden[row], hidden[row], up->rows);
  });
  const ops::Matrix* down = realise(noted.down, measure({hidden}));
  if (residual.data) device_->project({hidden}, {{down, residual, true}});
  return {gate, up, down};
}

ops::FeedForward Rounder::realise_expert(const ops::FeedForward& noted, const ops::Input& input,
                                         const Hessian& hessian, ops::Rows logits, int expert) {
  const std::vector<std::int32_t> tokens = likeliest_tokens(logits, expert, 4 * noted.up->rows);
  const ops::Rows picked{picked_.take(tokens.size() * input.x.width)[0],
                         static_cast<int>(tokens.size()), input.x.width};
  device_->gather(input.x, tokens.data(), picked);
  return realise(noted, {picked, input.norm}, hessian);
}

}  // namespace weir::quantiser
