#include "model/dflash.h"

#include <algorithm>

#include "base/format.h"

namespace weir::model {

Dflash::Dflash(const checkpoint::DraftHead& drafter, Decoder& target, Precision precision,
               const Observer& observer)
    : config_(drafter.config),
      dflash_(drafter.dflash.value_or(checkpoint::DflashConfig{})),
      target_(target),
      device_(target.device()),
      rows_(std::max(target.capacity().rows, dflash_.block)),
      weights_(load_weights(drafter, device_, precision, observer)),
      stack_(config_, weights_, device_, precision, {.rows = rows_, .pages = target.draft_pages()}),
      features_(device_, static_cast<int>(dflash_.target_layers.size()), rows_, config_.hidden),
      convolutions_(config_.layers.size()) {
  for (const int layer : dflash_.target_layers) {
    taps_.push_back({layer, features_.part(static_cast<int>(taps_.size()), 0).data});
  }
  const std::size_t rows = rows_;
  inner_ = device_.allocate<float>(rows * config_.hidden);
  if (dflash_.selector_rank == 0) return;

  for (std::size_t i = 0; i < convolutions_.size(); ++i) {
    const auto convolution = [&](std::string_view name) {
      const std::string at = concat("dflash.layers.", i, name);
      return Convolution{weights_.vector(at + "base_kernel"),
                         weights_.matrix(at + "kernel_projection")};
    };
    convolutions_[i] = {convolution(".attention_conv."), convolution(".mlp_conv.")};
  }
  predecessors_ = drafter.matrix("dflash.candidate_selector.predecessor_codebook");
  successors_ = drafter.matrix("dflash.candidate_selector.successor_codebook");
  outer_ = device_.allocate<float>(inner_.size);
  gains_ = device_.allocate<float>(
      rows * std::max(convolutions_[0][0].kernel_projection->rows, dflash_.selector_rank));
  zeros_ = device_.adopt<float>(std::vector<float>(inner_.size));
}

void Dflash::absorb(const Step& step) {
  silent_ = step;
  silent_.drop_outputs();
  // Its positions count an image's tokens as any others.
  for (const ops::Segment& segment : silent_.segments) {
    for (int t = 0; t < segment.rows; ++t) {
      silent_.rope_positions[segment.first_row + t].fill(segment.position + t);
    }
  }
  const ops::Rows context = stack_.begin(silent_);
  device_.project({features_.join(context.count)}, {{weights_.matrix("dflash.fc"), context}});
  const ops::Norm norm{weights_.vector("dflash.hidden_norm"), config_.epsilon};
  for (int i = 0; i < std::ssize(weights_.layers); ++i) stack_.store(i, {context, norm});
}

void Dflash::add_block(Step& step, Token newest, int position,
                       std::span<const std::int32_t> pages) const {
  std::vector<Token> block(dflash_.block, dflash_.mask);
  block[0] = newest;
  step.add(block, {.position = position}, pages);
}

ops::Input Dflash::draft(const Step& step, std::span<const std::int32_t> rows) {
  const ops::Rows x = stack_.begin(step);
  embed(step, *target_.weights().embed_tokens, device_, x);
  for (int i = 0; i < std::ssize(weights_.layers); ++i) {
    const LayerWeights& layer = weights_.layers[i];
    stack_.set_causal(dflash_.layers[i].causal);
    stack_.set_window({.window = dflash_.layers[i].window});
    around(convolutions_[i][0], {x, layer.to_mixer.norm},
           [&](const ops::Input& input, ops::Rows residual) { stack_.mix(i, input, residual); });
    around(convolutions_[i][1], {x, layer.to_ffn.norm},
           [&](const ops::Input& input, ops::Rows residual) { stack_.feed(i, input, residual); });
  }
  const ops::Rows picked{inner_.data(), static_cast<int>(rows.size()), x.width};
  device_.gather(x, picks_.upload(device_, rows), picked);
  return {picked, weights_.norm};
}

/// x += conv_1(F(conv_0(norm(x)))), where both kernels come from norm(x).
void Dflash::around(const Convolution& convolution, const ops::Input& input,
                    const Sublayer& sublayer) {
  const ops::Rows x = input.x;
  if (!convolution.base_kernel) return sublayer(input, x);
  const ops::Rows outer{outer_.data(), x.count, x.width};
  ops::BlockConvolution op{.x = outer,
                           .block = dflash_.block,
                           .taps = dflash_.conv_taps,
                           .group = dflash_.conv_group,
                           .base = convolution.base_kernel,
                           .gains = {gains_.data(), x.count, convolution.kernel_projection->rows},
                           .out = {inner_.data(), x.count, x.width}};
  device_.normalise(input, outer);
  device_.project({outer}, {{convolution.kernel_projection, op.gains}});
  device_.convolve(op);

  device_.copy(zeros_.data(), outer.data, sizeof(float) * x.count * x.width);
  sublayer({op.out}, outer);

  op.base += op.taps * x.width;
  op.first_gain = op.gains.width / 2;
  op.out = x;
  op.add = true;
  device_.convolve(op);
}

std::vector<float> Dflash::selector_keys(const ops::Input& drafted) {
  const ops::Rows keys{gains_.data(), drafted.x.count, dflash_.selector_rank};
  device_.project(drafted,
                  {{weights_.matrix("dflash.candidate_selector.hidden_projection"), keys}});
  std::vector<float> host(keys.count * keys.width);
  device_.download(keys.data, std::as_writable_bytes(std::span(host)));
  return host;
}

std::vector<float> Dflash::affinities(std::span<const float> key, Token before,
                                      std::span<const Token> candidates) const {
  std::vector<float> predecessor(key.size());
  std::vector<float> successor(key.size());
  predecessors_->read(before, predecessor);
  std::vector<float> sums(candidates.size());
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    successors_->read(candidates[i], successor);
    for (std::size_t r = 0; r < key.size(); ++r) sums[i] += predecessor[r] * key[r] * successor[r];
  }
  return sums;
}

}  // namespace weir::model
