#pragma once

#include "model/mixers/mixer.h"

namespace weir::model {

/// Grouped-query attention over paged KV, gated or not, and sparse or not: o_proj ·
/// ops::Attention(q, k, v).
class AttentionMixer final : public Mixer {
 public:
  static MixerSizes sizes(const checkpoint::Config& config, Kv kv, const ops::Device& device);
  explicit AttentionMixer(const MixerParts& parts);

  void forward(const Pass& pass, const ops::Input& input, ops::Rows residual) override;
  void forward_outputs(const Pass& pass, const ops::Input& input, const KeepOutputs& keep) override;

 private:
  ops::Attention operation(const Pass& pass, int count) const;
  void attend(const Pass& pass, const ops::Input& input, const ops::Attention& op);

  ops::Device& device_;
  ops::Attention fixed_;  ///< The fields that no pass changes.
  const ops::Matrix* q_proj_;
  const ops::Matrix* k_proj_;
  const ops::Matrix* v_proj_;
  const ops::Matrix* o_proj_;
  // Null where the model has none.
  const ops::Matrix* index_q_proj_ = nullptr;
  const ops::Matrix* index_k_proj_ = nullptr;
  const float* q_bias_ = nullptr;
  const float* k_bias_ = nullptr;
  const float* v_bias_ = nullptr;
};

}  // namespace weir::model
