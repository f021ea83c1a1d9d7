#pragma once

#include "model/mixers/mixer.h"

namespace weir::model {

/// Grouped-query attention over paged KV, gated or not: o_proj · ops::Attention(q, k, v).
class AttentionMixer final : public Mixer {
 public:
  static MixerSizes sizes(const checkpoint::Config& config, Kv kv, const ops::Device& device);
  explicit AttentionMixer(const MixerParts& parts);

  void forward(const Pass& pass, const ops::Input& input, ops::Rows residual) override;
  void forward_outputs(const Pass& pass, const ops::Input& input, const KeepOutputs& keep) override;

 private:
  ops::Attention operation(const Pass& pass, int count) const;

  ops::Device& device_;
  ops::Attention fixed_;  ///< The fields that no pass changes.
  const ops::Matrix* q_proj_;
  const ops::Matrix* k_proj_;
  const ops::Matrix* v_proj_;
  const ops::Matrix* o_proj_;
};

}  // namespace weir::model
