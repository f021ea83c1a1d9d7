#include "model/mixers/attention.h"

namespace weir::model {
namespace {

ops::AttentionShape attention_shape(const checkpoint::Config& config, Kv kv) {
  const checkpoint::AttentionConfig& attention = config.attention;
  ops::KvType type = ops::KvType::f16;
  if (kv == Kv::q8) type = ops::KvType::q8;
  if (kv == Kv::f32) type = ops::KvType::f32;
  return {attention.heads, attention.kv_heads, attention.head_size, attention.gated, type};
}

}  // namespace

MixerSizes AttentionMixer::sizes(const checkpoint::Config& config, Kv kv,
                                 const ops::Device& device) {
  const checkpoint::AttentionConfig& attention = config.attention;
  const int vectors = attention.heads * (attention.gated ? 3 : 2) + 2 * attention.kv_heads;
  return {.page_bytes = device.page_bytes(attention_shape(config, kv)),
          .scratch_width = vectors * attention.head_size};
}

AttentionMixer::AttentionMixer(const MixerParts& parts)
    : device_(parts.device),
      fixed_{.shape = attention_shape(parts.config, parts.kv), .pages = parts.pages} {
  const std::string at = parts.prefix + "self_attn.";
  const Weights& weights = parts.weights;
  q_proj_ = weights.matrix(at + "q_proj");
  k_proj_ = weights.matrix(at + "k_proj");
  v_proj_ = weights.matrix(at + "v_proj");
  o_proj_ = weights.matrix(at + "o_proj");
  if (parts.config.attention.qk_norm) {
    fixed_.q_norm = {weights.vector(at + "q_norm"), parts.config.epsilon};
    fixed_.k_norm = {weights.vector(at + "k_norm"), parts.config.epsilon};
  }
}

void AttentionMixer::forward(const Pass& pass, const ops::Input& input, ops::Rows residual) {
  const ops::Attention op = operation(pass, input.x.count);
  device_.project(input, {{q_proj_, op.q}, {k_proj_, op.k}, {v_proj_, op.v}});
  device_.attend(pass.batch, op);
  device_.project({op.out, {}, input.segments},
                  {{.weights = o_proj_, .out = residual, .add = true}});
}

void AttentionMixer::forward_outputs(const Pass& pass, const ops::Input& input,
                                     const KeepOutputs& keep) {
  ops::Attention op = operation(pass, input.x.count);
  device_.project(input, {{k_proj_, op.k}, {v_proj_, op.v}});
  const ops::Rows kept = keep();
  op.outputs_only = true;
  op.q.count = op.out.count = kept.count;
  if (kept.count == 0) return device_.attend(pass.batch, op);  // It only stores keys and values.
  device_.project({kept, input.norm}, {{q_proj_, op.q}});
  device_.attend(pass.batch, op);
  device_.project({op.out}, {{.weights = o_proj_, .out = kept, .add = true}});
}

ops::Attention AttentionMixer::operation(const Pass& pass, int count) const {
  RowsFrom rows(pass.scratch, count);
  ops::Attention op = fixed_;
  op.q = rows(q_proj_->rows);
  op.k = rows(k_proj_->rows);
  op.v = rows(v_proj_->rows);
  op.out = rows(o_proj_->columns);
  op.rotations = pass.rotations;
  op.first_position = pass.window.first_position;
  op.window = pass.window.window;
  return op;
}

}  // namespace weir::model
