#include "model/stack.h"

#include <algorithm>
#include <stdexcept>

#include "base/math.h"
#include "base/overloaded.h"

namespace weir::model {
namespace {

int rotation_width(const checkpoint::Config& config) {
  return 2 * static_cast<int>(config.attention.rope_frequencies.size());
}

std::size_t bytes_of(int rows, int width) { return sizeof(float) * rows * width; }

}  // namespace

void embed(const Step& step, const MatrixSource& embedding, ops::Device& device, ops::Rows out) {
  constexpr int piece = 64;
  const std::size_t width = out.width;
  std::vector<float> host;
  for (int first = 0; first < out.count; first += piece) {
    const int rows = std::min(piece, out.count - first);
    host.resize(rows * width);
    for (int row = 0; row < rows; ++row) {
      embedding.read(step.tokens[first + row], std::span(host).subspan(row * width, width));
    }
    device.upload(std::as_bytes(std::span(host)), out[first]);
  }
  for (const Step::Patch& patch : step.patches) {
    device.copy(patch.embeddings + patch.first_embedding * width, out[patch.first_row],
                bytes_of(patch.rows, out.width));
  }
}

Stack::Stack(const checkpoint::Config& config, const Weights& weights, ops::Device& device,
             Precision precision, const Room& room)
    : config_(config), layers_(weights.layers), device_(device), room_(room) {
  const SequenceLayout layout(config, precision, device);
  has_slots_ = layout.slot_bytes > 0;
  const std::size_t rows = room.rows;
  residual_ = device.allocate<float>(rows * config.hidden);
  kept_ = device.allocate<float>(rows * config.hidden);
  scratch_ = device.allocate<float>(rows * layout.scratch_width);
  rotations_ = device.allocate<float>(rows * rotation_width(config));
  pass_.scratch = scratch_.data();
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const auto [slot, page] = layout.offsets[i];
    mixers_.push_back(
        make_mixer(config.layers[i].mixer, {config,
                                            weights,
                                            layers_[i].prefix,
                                            device,
                                            precision.kv,
                                            {room.slots.base + slot, room.slots.stride},
                                            {room.pages.base + page, room.pages.stride},
                                            room.logged_rows}));
  }
}

ops::Rows Stack::begin(const Step& step) {
  step_ = &step;
  const int count = static_cast<int>(step.tokens.size());
  if (count > room_.rows || step.logged > room_.logged_rows) {
    throw std::logic_error("more rows in a step than were planned");
  }
  rotate(step.rope_positions);
  pass_.rotations = {rotations_.data(), count, rotation_width(config_)};
  pass_.logged = step.logged;
  pass_.window = {};
  pass_.batch.pages = device_pages_.upload(device_, step.pages);
  pass_.batch.host_pages = step.pages;
  segments_ = step.segments;
  pass_.batch = stage(segments_);
  return {residual_.data(), count, config_.hidden};
}

/// x += Mixer(norm(x)), and then x += FFN(norm(x)).
void Stack::layer(int index, ops::Rows x) {
  const LayerWeights& weights = layers_[index];
  mix(index, {x, weights.input_layernorm, segments_}, x);
  feed(index, {x, weights.post_attention_layernorm, segments_}, x);
}

ops::Rows Stack::run(std::span<const Tap> taps) {
  const ops::Rows x{residual_.data(), static_cast<int>(step_->tokens.size()), config_.hidden};
  const int last = static_cast<int>(layers_.size()) - 1;
  const bool wants_all = std::ssize(step_->outputs) == x.count;
  const bool narrows = !wants_all && std::ranges::count(taps, last, &Tap::layer) == 0;
  for (int i = 0; i <= (narrows ? last - 1 : last); ++i) {
    layer(i, x);
    for (const Tap& tap : taps) {
      if (tap.layer == i) device_.copy(x.data, tap.rows, bytes_of(x.count, x.width));
    }
  }
  if (narrows) return last_layer(x);
  return wants_all ? x : keep_outputs(x);
}

/// As `layer`, but nothing reads the other rows' results, so only the outputs' are computed.
ops::Rows Stack::last_layer(ops::Rows x) {
  const LayerWeights& weights = layers_.back();
  ops::Rows kept;
  mixers_.back()->forward_outputs(pass_, {x, weights.input_layernorm, segments_},
                                  [&] { return kept = keep_outputs(x); });
  if (kept.count > 0) {
    feed(static_cast<int>(layers_.size()) - 1, {kept, weights.post_attention_layernorm}, kept);
  }
  return kept;
}

ops::Rows Stack::keep_outputs(ops::Rows x) {
  const ops::Rows kept{kept_.data(), static_cast<int>(step_->outputs.size()), x.width};
  if (kept.count > 0) device_.gather(x, picks_.upload(device_, step_->outputs), kept);
  return kept;
}

void Stack::mix(int layer, const ops::Input& input, ops::Rows residual) {
  mixers_[layer]->forward(pass_, input, residual);
}

void Stack::feed(int layer, const ops::Input& input, ops::Rows residual) {
  const Overloaded by_kind{
      [&](const ops::FeedForward& dense) { device_.feed_forward(input, dense, residual); },
      [&](const ops::Experts& experts) { device_.mix_experts(input, experts, residual); }};
  std::visit(by_kind, layers_[layer].mlp);
}

void Stack::store(int layer, const ops::Input& input) {
  mixers_[layer]->forward_outputs(pass_, input, [] { return ops::Rows(); });
}

void Stack::fold(std::span<const ops::Segment> segments) {
  if (segments.empty() || !has_slots_) return;
  const ops::Batch batch = stage(segments);
  for (const auto& mixer : mixers_) mixer->fold(batch, pass_.logged);
}

void Stack::set_causal(bool causal) {
  if (segments_.front().causal == causal) return;
  for (ops::Segment& segment : segments_) segment.causal = causal;
  pass_.batch = stage(segments_);
}

/// The step's batch, with these segments in place of its own.
ops::Batch Stack::stage(std::span<const ops::Segment> segments) {
  ops::Batch batch = pass_.batch;
  batch.segments = segments;
  batch.device_segments = device_segments_.upload(device_, segments);
  return batch;
}

void Stack::rotate(std::span<const RopePosition> positions) {
  const std::vector<float>& frequencies = config_.attention.rope_frequencies;
  const std::vector<int>& axes = config_.attention.rope_axes;
  host_rotations_.resize(positions.size() * rotation_width(config_));
  for (float* row = host_rotations_.data(); const RopePosition& at : positions) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to f32, as it was in training.
      const float angle = static_cast<float>(at[axes.empty() ? 0 : axes[i]]) * frequencies[i];
      const math::Rotation rotation = math::rotation(angle);
      row[i] = static_cast<float>(rotation.cos);
      row[frequencies.size() + i] = static_cast<float>(rotation.sin);
    }
    row += rotation_width(config_);
  }
  device_.upload(std::as_bytes(std::span(host_rotations_)), rotations_.data());
}

Joiner::Joiner(ops::Device& device, int parts, int rows, int width)
    : device_(device),
      parts_(parts),
      rows_(rows),
      width_(width),
      apart_(device.allocate<float>(static_cast<std::size_t>(parts) * rows * width)),
      joined_(device.allocate<float>(apart_.size)) {
  std::vector<std::int32_t> order(parts * rows);
  for (int i = 0; i < parts * rows; ++i) order[i] = i % parts * rows + i / parts;
  order_ = device.adopt<std::int32_t>(order);
}

ops::Rows Joiner::part(int index, int count) const {
  return {apart_.data() + static_cast<std::size_t>(index) * rows_ * width_, count, width_};
}

ops::Rows Joiner::join(int count) const {
  device_.gather(part(0, parts_ * rows_), order_.data(), {joined_.data(), parts_ * count, width_});
  return {joined_.data(), count, parts_ * width_};
}

}  // namespace weir::model
