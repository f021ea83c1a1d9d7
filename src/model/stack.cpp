#include "model/stack.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/math.h"

namespace weir::model {
namespace {

/// Hands out the activations of one mixer from one buffer.
class RowsFrom {
 public:
  RowsFrom(float* memory, int count) : next_(memory), count_(count) {}

  ops::Rows operator()(int width) {
    const ops::Rows rows{next_, count_, width};
    next_ = rows[count_];
    return rows;
  }

 private:
  float* next_;
  int count_;
};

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

Stack::Stack(const checkpoint::Config& config, std::span<const LayerWeights> layers,
             ops::Device& device, Precision precision, const Room& room)
    : config_(config),
      layers_(layers),
      device_(device),
      kv_(precision.kv),
      layout_(config, precision, device),
      room_(room) {
  const auto floats = [&](std::size_t rows, int width) {
    return device.allocate<float>(rows * width);
  };
  residual_ = floats(room.rows, config.hidden);
  kept_ = floats(room.rows, config.hidden);
  mixer_ = floats(room.rows, mixer_width(config));
  rotations_ = floats(room.rows, rotation_width(config));
  for (const checkpoint::Mixer mixer : config.layers) {
    const bool logs = mixer == checkpoint::Mixer::delta && room.logged_rows > 0;
    logs_.push_back(logs ? floats(room.logged_rows, log_width(config)) : ops::Array<float>());
  }
}

ops::Rows Stack::begin(const Step& step) {
  step_ = &step;
  x_ = {residual_.data(), static_cast<int>(step.tokens.size()), config_.hidden};
  if (x_.count > room_.rows || step.logged > room_.logged_rows) {
    throw std::logic_error("more rows in a step than were planned");
  }
  rotate(step.places);
  batch_.pages = device_pages_.upload(device_, step.pages);
  batch_.host_pages = step.pages;
  segments_ = step.segments;
  batch_ = stage(segments_);
  return x_;
}

ops::Rows Stack::run(std::span<const Tap> taps, AttentionWindow attention_window) {
  const int last = static_cast<int>(layers_.size()) - 1;
  const bool narrows = std::ranges::count(taps, last, &Tap::layer) == 0;
  for (int i = 0; i <= last; ++i) {
    const LayerWeights& layer = layers_[i];
    const ops::Input input{x_, layer.input_layernorm, batch_.segments};
    const bool outputs_only = i == last && narrows && std::ssize(step_->outputs) < x_.count;
    if (std::holds_alternative<DeltaWeights>(layer.mixer)) {
      recur(i, input);
      if (outputs_only) keep_outputs();
    } else if (outputs_only) {
      attend_outputs(i, input, attention_window);
    } else {
      attend(i, input, x_, attention_window);
    }
    if (x_.count == 0) break;
    ops::Input mixed{x_, layer.post_attention_layernorm};
    if (!outputs_only) mixed.segments = batch_.segments;
    feed(i, mixed, x_);
    for (const Tap& tap : taps) {
      if (tap.layer == i) device_.copy(x_.data, tap.rows, bytes_of(x_.count, x_.width));
    }
  }
  if (std::ssize(step_->outputs) < x_.count) keep_outputs();
  return x_;
}

void Stack::feed(int layer, const ops::Input& input, ops::Rows residual) {
  if (const auto* experts = std::get_if<ops::Experts>(&layers_[layer].mlp)) {
    device_.mix_experts(input, *experts, residual);
  } else {
    device_.feed_forward(input, std::get<ops::FeedForward>(layers_[layer].mlp), residual);
  }
}

/// The recurrence over a layer's log, which gives no output.
ops::GatedDelta Stack::logged_delta(int layer) const {
  const auto& weights = std::get<DeltaWeights>(layers_[layer].mixer);
  const ops::DeltaShape shape = delta_shape(config_);
  RowsFrom log(logs_[layer].data(), step_->logged);
  return {.shape = shape,
          .qkv = log(shape.channels()),
          .a = log(shape.value_heads),
          .b = log(shape.value_heads),
          .conv = weights.conv1d,
          .decay = weights.decay,
          .dt_bias = weights.dt_bias,
          .norm = weights.norm,
          .states = {room_.slots.base + layout_.offsets[layer], room_.slots.stride}};
}

void Stack::recur(int layer, const ops::Input& input) {
  const auto& weights = std::get<DeltaWeights>(layers_[layer].mixer);
  const ops::GatedDelta log = logged_delta(layer);
  constexpr std::array logged = {&ops::GatedDelta::qkv, &ops::GatedDelta::a, &ops::GatedDelta::b};
  const bool in_log = step_->logged == x_.count;  // Then the products write it directly.
  ops::GatedDelta op = log;
  RowsFrom rows(mixer_.data(), x_.count);
  op.z = rows(op.shape.value_width());
  op.out = rows(op.shape.value_width());
  for (const auto part : logged) {
    if (!in_log) op.*part = rows((log.*part).width);
  }
  device_.project(input, {{weights.in_proj_qkv, op.qkv},
                          {weights.in_proj_z, op.z},
                          {weights.in_proj_a, op.a},
                          {weights.in_proj_b, op.b}});
  for (const auto part : logged) {
    if (in_log || step_->logged == 0) break;
    device_.copy((op.*part).data, (log.*part).data, bytes_of(step_->logged, (log.*part).width));
  }
  device_.gated_delta(batch_, op);
  device_.project({op.out, {}, input.segments},
                  {{.weights = weights.out_proj, .out = x_, .add = true}});
}

void Stack::fold(std::span<const ops::Segment> segments) {
  if (segments.empty() || layout_.slot_bytes == 0) return;
  const ops::Batch batch = stage(segments);
  for (int i = 0; i < std::ssize(layers_); ++i) {
    if (config_.layers[i] == checkpoint::Mixer::delta) device_.gated_delta(batch, logged_delta(i));
  }
}

ops::Attention Stack::attention(int layer, AttentionWindow attention_window) const {
  const auto& weights = std::get<AttentionWeights>(layers_[layer].mixer);
  RowsFrom rows(mixer_.data(), x_.count);
  return {.shape = attention_shape(config_, kv_),
          .q = rows(weights.q_proj->rows),
          .k = rows(weights.k_proj->rows),
          .v = rows(weights.v_proj->rows),
          .q_norm = weights.q_norm,
          .k_norm = weights.k_norm,
          .rotations = {rotations_.data(), x_.count, rotation_width(config_)},
          .pages = {room_.pages.base + layout_.offsets[layer], room_.pages.stride},
          .out = rows(weights.o_proj->columns),
          .first_position = attention_window.first_position,
          .window = attention_window.window};
}

void Stack::attend(int layer, const ops::Input& input, ops::Rows residual,
                   AttentionWindow attention_window) {
  const auto& weights = std::get<AttentionWeights>(layers_[layer].mixer);
  const ops::Attention op = attention(layer, attention_window);
  device_.project(input, {{weights.q_proj, op.q}, {weights.k_proj, op.k}, {weights.v_proj, op.v}});
  device_.attend(batch_, op);
  device_.project({op.out, {}, input.segments},
                  {{.weights = weights.o_proj, .out = residual, .add = true}});
}

/// Every row leaves its key and value, and only the step's outputs go on.
void Stack::attend_outputs(int layer, const ops::Input& input, AttentionWindow attention_window) {
  if (step_->outputs.empty()) {
    store(layer, input);
    return keep_outputs();
  }
  const auto& weights = std::get<AttentionWeights>(layers_[layer].mixer);
  ops::Attention op = attention(layer, attention_window);
  device_.project(input, {{weights.k_proj, op.k}, {weights.v_proj, op.v}});
  keep_outputs();
  op.outputs_only = true;
  op.q.count = op.out.count = x_.count;
  device_.project({x_, input.norm}, {{weights.q_proj, op.q}});
  device_.attend(batch_, op);
  device_.project({op.out}, {{.weights = weights.o_proj, .out = x_, .add = true}});
}

void Stack::store(int layer, const ops::Input& input) {
  const auto& weights = std::get<AttentionWeights>(layers_[layer].mixer);
  ops::Attention op = attention(layer, {});
  op.outputs_only = true;
  op.q.count = op.out.count = 0;
  device_.project(input, {{weights.k_proj, op.k}, {weights.v_proj, op.v}});
  device_.attend(batch_, op);
}

void Stack::set_causal(bool causal) {
  if (segments_.front().causal == causal) return;
  for (ops::Segment& segment : segments_) segment.causal = causal;
  batch_ = stage(segments_);
}

void Stack::keep_outputs() {
  const ops::Rows kept{kept_.data(), static_cast<int>(step_->outputs.size()), config_.hidden};
  if (kept.count > 0) device_.gather(x_, picks_.upload(device_, step_->outputs), kept);
  x_ = kept;
}

/// The step's batch, with these segments in place of its own.
ops::Batch Stack::stage(std::span<const ops::Segment> segments) {
  ops::Batch batch = batch_;
  batch.segments = segments;
  batch.device_segments = device_segments_.upload(device_, segments);
  return batch;
}

void Stack::rotate(std::span<const Place> places) {
  const std::vector<float>& frequencies = config_.attention.rope_frequencies;
  const std::vector<int>& axes = config_.attention.rope_axes;
  host_rotations_.resize(places.size() * rotation_width(config_));
  for (float* row = host_rotations_.data(); const Place& place : places) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to f32, as it was in training.
      const float angle = static_cast<float>(place[axes.empty() ? 0 : axes[i]]) * frequencies[i];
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
