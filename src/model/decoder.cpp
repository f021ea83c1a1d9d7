#include "model/decoder.h"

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

}  // namespace

Decoder::Decoder(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Precision precision,
                 const Capacity& capacity, const Observer& observer)
    : config_(checkpoint.config()),
      device_(device),
      kv_(precision.kv),
      capacity_(capacity),
      layout_(config_, precision, device),
      weights_(load_weights(checkpoint, device, precision.quant, observer)),
      label_head_(checkpoint.matrix(checkpoint::head_name(config_)), device) {
  const auto floats = [&](std::size_t rows, int width) {
    return device.allocate<float>(rows * width);
  };
  residual_ = floats(capacity.rows, config_.hidden);
  kept_ = floats(capacity.rows, config_.hidden);
  mixer_ = floats(capacity.rows, mixer_width(config_));
  rotations_ = floats(capacity.rows, rotation_width(config_));
  picked_ = floats(capacity.outputs, config_.hidden);
  logits_ = floats(capacity.outputs, weights_.lm_head->rows);
  pages_ = device.reserve_bytes(capacity.pages * layout_.page_bytes);
  slots_ = device.reserve_bytes(capacity.slots * layout_.slot_bytes);
}

void Decoder::forward(const Step& step) {
  const ops::Batch batch = stage(step);
  for (int i = 0; i < std::ssize(weights_.layers); ++i) {
    const LayerWeights& layer = weights_.layers[i];
    Kept kept;
    if (&layer == &weights_.layers.back() && step.outputs.size() < step.tokens.size()) {
      kept = step.outputs;
    }
    std::visit(
        [&](const auto& mixer) {
          mix(batch, {x_, layer.input_layernorm}, mixer, i, kept);
        },
        layer.mixer);
    if (x_.count == 0) return;
    const ops::Input input{x_, layer.post_attention_layernorm};
    if (const auto* experts = std::get_if<ops::Experts>(&layer.mlp)) {
      device_.mix_experts(input, *experts, x_);
    } else {
      device_.feed_forward(input, std::get<ops::FeedForward>(layer.mlp), x_);
    }
  }
}

void Decoder::mix(const ops::Batch& batch, const ops::Input& input, const DeltaWeights& weights,
                  int layer, Kept kept) {
  const ops::DeltaShape shape = delta_shape(config_);
  RowsFrom rows(mixer_.data(), x_.count);
  const ops::GatedDelta op{
      .shape = shape,
      .qkv = rows(shape.channels()),
      .z = rows(shape.value_width()),
      .a = rows(shape.value_heads),
      .b = rows(shape.value_heads),
      .conv = weights.conv1d,
      .decay = weights.decay,
      .dt_bias = weights.dt_bias,
      .norm = weights.norm,
      .states = {slots_.get() + layout_.offsets[layer], layout_.slot_bytes},
      .out = rows(shape.value_width()),
  };
  device_.project(input, {{weights.in_proj_qkv, op.qkv},
                          {weights.in_proj_z, op.z},
                          {weights.in_proj_a, op.a},
                          {weights.in_proj_b, op.b}});
  device_.gated_delta(batch, op);
  device_.project({op.out}, {{.weights = weights.out_proj, .out = x_, .add = true}});
  if (kept) keep_only(*kept);
}

void Decoder::mix(const ops::Batch& batch, const ops::Input& input, const AttentionWeights& weights,
                  int layer, Kept kept) {
  RowsFrom rows(mixer_.data(), x_.count);
  ops::Attention op{
      .shape = attention_shape(config_, kv_),
      .q = rows(weights.q_proj->rows),
      .k = rows(weights.k_proj->rows),
      .v = rows(weights.v_proj->rows),
      .q_norm = weights.q_norm,
      .k_norm = weights.k_norm,
      .rotations = {rotations_.data(), x_.count, rotation_width(config_)},
      .pages = {pages_.get() + layout_.offsets[layer], layout_.page_bytes},
      .out = rows(weights.o_proj->columns),
      .outputs_only = kept.has_value(),
  };
  if (kept) {
    device_.project(input, {{weights.k_proj, op.k}, {weights.v_proj, op.v}});
    keep_only(*kept);
    op.q.count = op.out.count = x_.count;
    if (x_.count > 0) device_.project({x_, input.norm}, {{weights.q_proj, op.q}});
  } else {
    device_.project(input,
                    {{weights.q_proj, op.q}, {weights.k_proj, op.k}, {weights.v_proj, op.v}});
  }
  device_.attend(batch, op);
  if (x_.count > 0)
    device_.project({op.out}, {{.weights = weights.o_proj, .out = x_, .add = true}});
}

void Decoder::keep_only(std::span<const std::int32_t> rows) {
  const ops::Rows kept{kept_.data(), static_cast<int>(rows.size()), config_.hidden};
  if (kept.count > 0) device_.gather(x_, upload(rows, picks_), kept);
  x_ = kept;
}

ops::Rows Decoder::logits(std::span<const std::int32_t> outputs) {
  const int count = static_cast<int>(outputs.size());
  if (count > capacity_.outputs) throw std::logic_error("more rows of logits than were planned");
  const ops::Rows picked{picked_.data(), count, config_.hidden};
  const ops::Rows out{logits_.data(), count, weights_.lm_head->rows};
  device_.gather(x_, upload(outputs, picks_), picked);
  device_.project({picked, weights_.norm}, {{weights_.lm_head, out}});
  return out;
}

std::vector<float> Decoder::label_logits(int output, std::span<const Token> labels) {
  return label_head_.logits({{x_[output], 1, x_.width}, weights_.norm}, labels);
}

/// Puts the step's embeddings, angles and index arrays on the device.
ops::Batch Decoder::stage(const Step& step) {
  x_ = {residual_.data(), static_cast<int>(step.tokens.size()), config_.hidden};
  if (x_.count > capacity_.rows) throw std::logic_error("more rows in a step than were planned");
  embed(step);
  rotate(step.places);
  return {.segments = step.segments,
          .device_segments = upload<ops::Segment>(step.segments, segments_),
          .pages = upload<std::int32_t>(step.pages, page_table_),
          .host_pages = step.pages};
}

void Decoder::embed(const Step& step) {
  host_row_.resize(config_.hidden);
  for (int row = 0; row < x_.count; ++row) {
    weights_.embed_tokens->read(step.tokens[row], host_row_);
    device_.upload(std::as_bytes(std::span(host_row_)), x_[row]);
  }
  const std::size_t width = x_.width;
  for (const Step::Patch& patch : step.patches) {
    device_.copy(patch.embeddings + patch.first_embedding * width, x_[patch.first_row],
                 patch.rows * width * sizeof(float));
  }
}

void Decoder::rotate(std::span<const Place> places) {
  const std::vector<float>& frequencies = config_.attention.rope_frequencies;
  const std::vector<int>& axes = config_.attention.rope_axes;
  const ops::Rows rotations{rotations_.data(), x_.count, rotation_width(config_)};
  host_row_.resize(rotations.width);
  for (int row = 0; row < x_.count; ++row) {
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      // The angle is rounded to f32, as it was in training.
      const float angle =
          static_cast<float>(places[row][axes.empty() ? 0 : axes[i]]) * frequencies[i];
      const math::Rotation rotation = math::rotation(angle);
      host_row_[i] = static_cast<float>(rotation.cos);
      host_row_[frequencies.size() + i] = static_cast<float>(rotation.sin);
    }
    device_.upload(std::as_bytes(std::span(host_row_)), rotations[row]);
  }
}

/// Index arrays are small, and grow by doubling.
template <class T>
const T* Decoder::upload(std::span<const T> host, ops::Array<T>& array) {
  if (array.size < host.size()) array = device_.allocate<T>(2 * host.size());
  device_.upload(std::as_bytes(host), array.data());
  return array.data();
}

}  // namespace weir::model
