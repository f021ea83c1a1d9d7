#include "model/mixers/gated_delta.h"

namespace weir::model {
namespace {

ops::DeltaShape delta_shape(const checkpoint::Config& config) {
  const checkpoint::DeltaConfig& delta = config.delta;
  return {delta.key_heads,  delta.value_heads, delta.key_size,
          delta.value_size, delta.tiled_heads, delta.sigmoid_gate};
}

}  // namespace

MixerSizes GatedDeltaMixer::sizes(const checkpoint::Config& config, Kv /*kv*/,
                                  const ops::Device& device) {
  const ops::DeltaShape shape = delta_shape(config);
  const int inputs = shape.channels() + 2 * shape.value_heads;
  return {.slot_bytes = device.state_bytes(shape),
          .scratch_width = inputs + 2 * shape.value_width(),
          .log_width = inputs};
}

GatedDeltaMixer::GatedDeltaMixer(const MixerParts& parts) : device_(parts.device) {
  const std::string at = parts.prefix + "linear_attn.";
  const Weights& weights = parts.weights;
  in_proj_qkv_ = weights.matrix(at + "in_proj_qkv");
  in_proj_z_ = weights.matrix(at + "in_proj_z");
  in_proj_a_ = weights.matrix(at + "in_proj_a");
  in_proj_b_ = weights.matrix(at + "in_proj_b");
  out_proj_ = weights.matrix(at + "out_proj");
  fixed_ = {.shape = delta_shape(parts.config),
            .conv = weights.vector(at + "conv1d"),
            .decay = weights.vector(at + "decay"),
            .dt_bias = weights.vector(at + "dt_bias"),
            .norm = {weights.vector(at + "norm"), parts.config.epsilon},
            .states = parts.slots};
  if (const std::size_t rows = parts.logged_rows; rows > 0) {
    log_ = device_.allocate<float>(rows * sizes(parts.config, parts.kv, device_).log_width);
  }
}

void GatedDeltaMixer::forward(const Pass& pass, const ops::Input& input, ops::Rows residual) {
  RowsFrom scratch(pass.scratch, input.x.count);
  RowsFrom log(log_.data(), pass.logged);
  const ops::Rows z = scratch(fixed_.shape.value_width());
  const ops::Rows out = scratch(fixed_.shape.value_width());
  const bool is_all_logged = pass.logged == input.x.count;  // Then the products write the log.
  ops::GatedDelta op = operation(is_all_logged ? log : scratch);
  op.z = z;
  op.out = out;

  device_.project(
      input, {{in_proj_qkv_, op.qkv}, {in_proj_z_, z}, {in_proj_a_, op.a}, {in_proj_b_, op.b}});
  if (pass.logged > 0 && !is_all_logged) {
    for (const ops::Rows& part : {op.qkv, op.a, op.b}) {
      device_.copy(part.data, log(part.width).data, sizeof(float) * pass.logged * part.width);
    }
  }
  device_.gated_delta(pass.batch, op);
  device_.project({out, {}, input.segments},
                  {{.weights = out_proj_, .out = residual, .add = true}});
}

void GatedDeltaMixer::fold(const ops::Batch& batch, int logged) {
  RowsFrom log(log_.data(), logged);
  device_.gated_delta(batch, operation(log));
}

ops::GatedDelta GatedDeltaMixer::operation(RowsFrom& rows) const {
  ops::GatedDelta op = fixed_;
  op.qkv = rows(op.shape.channels());
  op.a = rows(op.shape.value_heads);
  op.b = rows(op.shape.value_heads);
  return op;
}

}  // namespace weir::model
