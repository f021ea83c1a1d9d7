#include "model/mixers/attention.h"

namespace weir::model {
namespace {

ops::AttentionShape attention_shape(const checkpoint::Config& config, Kv kv) {
  const checkpoint::AttentionConfig& attention = config.attention;
  ops::KvType type = ops::KvType::f16;
  if (kv == Kv::q8) type = ops::KvType::q8;
  if (kv == Kv::f32) type = ops::KvType::f32;
  ops::AttentionShape shape{attention.heads, attention.kv_heads, attention.head_size,
                            attention.gated, type};
  if (const auto [heads, head_size, ratio, budget] = attention.indexer; heads > 0) {
    shape.indexer = {heads, head_size, ratio, budget / ratio,
                     2 * static_cast<int>(attention.rope_frequencies.size())};
  }
  return shape;
}

}  // namespace

MixerSizes AttentionMixer::sizes(const checkpoint::Config& config, Kv kv,
                                 const ops::Device& device) {
  const checkpoint::AttentionConfig& attention = config.attention;
  const int vectors = attention.heads * (attention.gated ? 3 : 2) + 2 * attention.kv_heads;
  // The indexer's queries are held twice, and its choice once.
  const ops::IndexerShape indexer = attention_shape(config, kv).indexer;
  const int indexed = (2 * indexer.heads + 1) * indexer.head_size + indexer.blocks;
  return {.page_bytes = device.page_bytes(attention_shape(config, kv)),
          .scratch_width = vectors * attention.head_size + indexed};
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
  if (parts.config.attention.biased) {
    q_bias_ = weights.vector(at + "q_proj.bias");
    k_bias_ = weights.vector(at + "k_proj.bias");
    v_bias_ = weights.vector(at + "v_proj.bias");
  }
  if (fixed_.shape.indexer.heads > 0) {
    index_q_proj_ = weights.matrix(at + "indexer.q_proj");
    index_k_proj_ = weights.matrix(at + "indexer.k_proj");
    fixed_.index_q_norm = {weights.vector(at + "indexer.q_layernorm"), parts.config.epsilon};
    fixed_.index_k_norm = {weights.vector(at + "indexer.k_layernorm"), parts.config.epsilon};
  }
}

void AttentionMixer::forward(const Pass& pass, const ops::Input& input, ops::Rows residual) {
  const ops::Attention op = operation(pass, input.x.count);
  device_.project(input, {{q_proj_, op.q}, {k_proj_, op.k}, {v_proj_, op.v}});
  attend(pass, input, op);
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
  if (kept.count == 0) return attend(pass, input, op);  // It only stores keys and values.
  device_.project({kept, input.norm}, {{q_proj_, op.q}});
  attend(pass, input, op);
  device_.project({op.out}, {{.weights = o_proj_, .out = kept, .add = true}});
}

/// All that follows the projections of q, k and v.
void AttentionMixer::attend(const Pass& pass, const ops::Input& input, const ops::Attention& op) {
  for (const auto& [bias, rows] : {std::pair{q_bias_, op.q}, {k_bias_, op.k}, {v_bias_, op.v}}) {
    if (bias && rows.count > 0) device_.rowwise({.in = rows, .bias = bias, .out = rows});
  }
  if (index_q_proj_)
    device_.project(input, {{index_q_proj_, op.index_q}, {index_k_proj_, op.index_k}});
  device_.attend(pass.batch, op);
}

ops::Attention AttentionMixer::operation(const Pass& pass, int count) const {
  RowsFrom rows(pass.scratch, count);
  ops::Attention op = fixed_;
  op.q = rows(q_proj_->rows);
  op.k = rows(k_proj_->rows);
  op.v = rows(v_proj_->rows);
  op.out = rows(o_proj_->columns);
  if (index_q_proj_) {
    op.index_q = rows(index_q_proj_->rows);
    op.index_k = rows(index_k_proj_->rows);
  }
  op.rotations = pass.rotations;
  op.first_position = pass.window.first_position;
  op.window = pass.window.window;
  return op;
}

}  // namespace weir::model
