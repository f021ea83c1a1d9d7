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

void Step::add(std::span<const Token> new_tokens, ops::Segment segment,
               std::span<const std::int32_t> sequence_pages) {
  segment.first_row = static_cast<int>(tokens.size());
  segment.rows = static_cast<int>(new_tokens.size());
  segment.first_page = static_cast<int>(pages.size());
  segments.push_back(segment);
  tokens.insert(tokens.end(), new_tokens.begin(), new_tokens.end());
  pages.insert(pages.end(), sequence_pages.begin(), sequence_pages.end());
}

void Step::clear() {
  tokens.clear();
  segments.clear();
  pages.clear();
}

Decoder::Decoder(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Precision precision,
                 const Capacity& capacity, const Observer& observer)
    : config_(checkpoint.config()),
      device_(device),
      kv_(precision.kv),
      capacity_(capacity),
      layout_(config_, precision, device),
      weights_(load_weights(checkpoint, device, precision.quant, observer)) {
  const auto floats = [&](std::size_t rows, int width) {
    return device.allocate<float>(rows * width);
  };
  residual_ = floats(capacity.rows, config_.hidden);
  mixer_ = floats(capacity.rows, mixer_width(config_));
  rotations_ = floats(capacity.rows, rotation_width(config_));
  picked_ = floats(capacity.outputs, config_.hidden);
  logits_ = floats(capacity.outputs, config_.vocabulary);
  pages_ = device.allocate<std::byte>(capacity.pages * layout_.page_bytes);
  slots_ = device.allocate<std::byte>(capacity.slots * layout_.slot_bytes);
}

void Decoder::forward(const Step& step) {
  const ops::Batch batch = stage(step);
  for (int i = 0; i < std::ssize(weights_.layers); ++i) {
    const LayerWeights& layer = weights_.layers[i];
    std::visit(
        [&](const auto& mixer) {
          mix(batch, {x_, layer.input_layernorm}, mixer, i);
        },
        layer.mixer);
    const ops::Input input{x_, layer.post_attention_layernorm};
    if (const auto* experts = std::get_if<ops::Experts>(&layer.mlp)) {
      device_.mix_experts(input, *experts, x_);
    } else {
      device_.feed_forward(input, std::get<ops::FeedForward>(layer.mlp), x_);
    }
  }
}

void Decoder::mix(const ops::Batch& batch, const ops::Input& input, const DeltaWeights& weights,
                  int layer) {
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
      .states = {slots_.data() + layout_.offsets[layer], layout_.slot_bytes},
      .out = rows(shape.value_width()),
  };
  device_.project(input, {{weights.in_proj_qkv, op.qkv},
                          {weights.in_proj_z, op.z},
                          {weights.in_proj_a, op.a},
                          {weights.in_proj_b, op.b}});
  device_.gated_delta(batch, op);
  device_.project({op.out}, {{.weights = weights.out_proj, .out = x_, .add = true}});
}

void Decoder::mix(const ops::Batch& batch, const ops::Input& input, const AttentionWeights& weights,
                  int layer) {
  RowsFrom rows(mixer_.data(), x_.count);
  const ops::Attention op{
      .shape = attention_shape(config_, kv_),
      .q = rows(weights.q_proj->rows),
      .k = rows(weights.k_proj->rows),
      .v = rows(weights.v_proj->rows),
      .q_norm = weights.q_norm,
      .k_norm = weights.k_norm,
      .rotations = {rotations_.data(), x_.count, rotation_width(config_)},
      .pages = {pages_.data() + layout_.offsets[layer], layout_.page_bytes},
      .out = rows(weights.o_proj->columns),
  };
  device_.project(input, {{weights.q_proj, op.q}, {weights.k_proj, op.k}, {weights.v_proj, op.v}});
  device_.attend(batch, op);
  device_.project({op.out}, {{.weights = weights.o_proj, .out = x_, .add = true}});
}

ops::Rows Decoder::logits(std::span<const std::int32_t> rows) {
  const int count = static_cast<int>(rows.size());
  if (count > capacity_.outputs) throw std::logic_error("more rows of logits than were planned");
  const ops::Rows picked{picked_.data(), count, config_.hidden};
  const ops::Rows out{logits_.data(), count, config_.vocabulary};
  device_.gather(x_, upload(rows, picks_), picked);
  device_.project({picked, weights_.norm}, {{weights_.lm_head, out}});
  return out;
}

/// Puts the step's embeddings, angles and index arrays on the device.
ops::Batch Decoder::stage(const Step& step) {
  x_ = {residual_.data(), static_cast<int>(step.tokens.size()), config_.hidden};
  if (x_.count > capacity_.rows) throw std::logic_error("more rows in a step than were planned");
  embed(step.tokens);
  rotate(step.segments);
  return {.segments = step.segments,
          .device_segments = upload<ops::Segment>(step.segments, segments_),
          .pages = upload<std::int32_t>(step.pages, page_table_)};
}

void Decoder::embed(std::span<const Token> tokens) {
  host_row_.resize(config_.hidden);
  for (int row = 0; row < x_.count; ++row) {
    weights_.embed_tokens->read(tokens[row], host_row_);
    device_.upload(std::as_bytes(std::span(host_row_)), x_[row]);
  }
}

void Decoder::rotate(std::span<const ops::Segment> segments) {
  const std::vector<float>& frequencies = config_.attention.rope_frequencies;
  const ops::Rows rotations{rotations_.data(), x_.count, rotation_width(config_)};
  host_row_.resize(rotations.width);
  for (const ops::Segment& segment : segments) {
    for (int t = 0; t < segment.rows; ++t) {
      for (std::size_t i = 0; i < frequencies.size(); ++i) {
        // The angle is rounded to f32, as it was in training.
        const float angle = static_cast<float>(segment.position + t) * frequencies[i];
        const math::Rotation rotation = math::rotation(angle);
        host_row_[i] = static_cast<float>(rotation.cos);
        host_row_[frequencies.size() + i] = static_cast<float>(rotation.sin);
      }
      device_.upload(std::as_bytes(std::span(host_row_)), rotations[segment.first_row + t]);
    }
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
