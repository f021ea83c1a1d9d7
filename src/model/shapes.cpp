#include "model/shapes.h"

#include <algorithm>

#include "weights/rotated_source.h"

namespace weir::model {

using checkpoint::Role;

Precision::Precision(Quant weights, Kv pages) : quant(weights), kv(pages) {
  if (kv == Kv::automatic) kv = quant == Quant::none ? Kv::f32 : Kv::f16;
}

ops::DeltaShape delta_shape(const checkpoint::Config& config) {
  const checkpoint::DeltaConfig& delta = config.delta;
  return {delta.key_heads, delta.value_heads, delta.key_size, delta.value_size, delta.tiled_heads};
}

ops::AttentionShape attention_shape(const checkpoint::Config& config, Kv kv) {
  using enum ops::KvType;
  const checkpoint::AttentionConfig& attention = config.attention;
  return {attention.heads, attention.kv_heads, attention.head_size, attention.gated,
          kv == Kv::q8    ? q8
          : kv == Kv::f32 ? f32
                          : f16};
}

ops::WeightFormat weight_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                                Quant quant) {
  if (quant == Quant::none) return ops::WeightFormat::exact;
  if (quant == Quant::bf16) {
    return tensor.role == Role::gate ? ops::WeightFormat::exact : ops::WeightFormat::bf16;
  }
  if (quant == Quant::automatic && source.coded()) return ops::WeightFormat::imported;
  if (quant == Quant::automatic && source.rotated()) {
    return source.rotated()->bits() == 4 ? ops::WeightFormat::q4 : ops::WeightFormat::q8;
  }
  if (quant == Quant::automatic && tensor.role == Role::gate) return ops::WeightFormat::exact;
  // The few rows that steer a layer cost next to nothing at 8 bits, and much in quality at 4.
  return quant == Quant::q4 && tensor.role != Role::gate ? ops::WeightFormat::q4
                                                         : ops::WeightFormat::q8;
}

bool is_packed(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config) {
  return tensor.is_matrix() &&
         (tensor.role != Role::embedding || tensor.name == checkpoint::head_name(config));
}

bool is_on_host(const checkpoint::TensorSpec& tensor, Precision precision) {
  return tensor.in_ffn && tensor.layer < precision.host_layers;
}

ops::WeightFormat host_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                              Quant quant) {
  return weight_format(tensor, source, quant == Quant::bf16 ? Quant::none : quant);
}

SequenceLayout::SequenceLayout(const checkpoint::Config& config, Precision precision,
                               const ops::Device& device) {
  for (const checkpoint::Mixer mixer : config.layers) {
    if (mixer == checkpoint::Mixer::delta) {
      offsets.push_back(slot_bytes);
      slot_bytes += device.state_bytes(delta_shape(config));
    } else {
      offsets.push_back(page_bytes);
      page_bytes += device.page_bytes(attention_shape(config, precision.kv));
    }
  }
}

int log_width(const checkpoint::Config& config) {
  return delta_shape(config).channels() + 2 * config.delta.value_heads;
}

int mixer_width(const checkpoint::Config& config) {
  const ops::DeltaShape delta = delta_shape(config);
  const checkpoint::AttentionConfig& attention = config.attention;
  const int vectors = attention.heads * (attention.gated ? 3 : 2) + 2 * attention.kv_heads;
  return std::max(log_width(config) + 2 * delta.value_width(), vectors * attention.head_size);
}

}  // namespace weir::model
