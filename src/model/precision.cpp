#include "model/precision.h"

#include "weights/coded_source.h"
#include "weights/rotated_source.h"

namespace weir::model {

using checkpoint::Role;

Precision::Precision(Quant weights, Kv pages) : quant(weights), kv(pages) {
  if (kv == Kv::automatic) kv = quant == Quant::none ? Kv::f32 : Kv::f16;
}

Precision settle(Quant quant, Kv kv, const checkpoint::Checkpoint& checkpoint,
                 const ops::Device& device) {
  if (kv != Kv::automatic || device.host()) return {quant, kv};
  std::int64_t majority = 0;
  checkpoint::for_each_tensor(checkpoint.config(), [&](const checkpoint::TensorSpec& tensor) {
    if (quant != Quant::automatic || !is_packed(tensor, checkpoint.config()) || tensor.layer < 0)
      return;
    const auto source = checkpoint.matrix(tensor.name);
    const int bits = source->coded()     ? source->coded()->coding().bits
                     : source->rotated() ? source->rotated()->bits()
                                         : 8;
    majority += (bits <= 4 ? 1 : -1) * static_cast<std::int64_t>(tensor.size());
  });
  return {quant, quant == Quant::q4 || majority > 0 ? Kv::q8 : kv};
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

int compact_rank(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config) {
  const int layers = static_cast<int>(config.layers.size());
  return tensor.layer < 0 ? layers : std::min(tensor.layer, layers);
}

ops::WeightFormat device_format(const checkpoint::TensorSpec& tensor, const MatrixSource& source,
                                const checkpoint::Config& config, Precision precision) {
  const ops::WeightFormat format = weight_format(tensor, source, precision.quant);
  const bool is_compact = format == ops::WeightFormat::imported && source.coded()->compact_form() &&
                          compact_rank(tensor, config) < precision.compact_layers;
  return is_compact ? ops::WeightFormat::compact : format;
}

bool is_packed(const checkpoint::TensorSpec& tensor, const checkpoint::Config& config) {
  return tensor.is_matrix() && tensor.role != Role::table &&
         (tensor.role != Role::embedding || tensor.name == checkpoint::head_name(config));
}

bool is_deferred(const checkpoint::TensorSpec& tensor, Precision precision) {
  return tensor.role == Role::expert ? precision.resident_experts > 0
                                     : tensor.in_ffn && tensor.layer < precision.host_layers;
}

}  // namespace weir::model
