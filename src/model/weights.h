#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "ops/device.h"
#include "weir/observer.h"
#include "weir/options.h"

namespace weir::model {

struct DeltaWeights {
  const ops::Matrix* in_proj_qkv;
  const ops::Matrix* in_proj_z;
  const ops::Matrix* in_proj_a;
  const ops::Matrix* in_proj_b;
  const ops::Matrix* out_proj;
  const float* conv1d;
  const float* decay;
  const float* dt_bias;
  ops::Norm norm;
};

struct AttentionWeights {
  const ops::Matrix* q_proj;
  const ops::Matrix* k_proj;
  const ops::Matrix* v_proj;
  const ops::Matrix* o_proj;
  ops::Norm q_norm;
  ops::Norm k_norm;
};

struct LayerWeights {
  ops::Norm input_layernorm;
  std::variant<DeltaWeights, AttentionWeights> mixer;
  ops::Norm post_attention_layernorm;
  std::variant<ops::FeedForward, ops::Experts> mlp;
};

/// A checkpoint's weights on a device, under the checkpoint's own names.
struct Weights {
  /// Rows are read from the checkpoint as tokens need them. That is exact even when a tied head is
  /// rounded, and takes no memory.
  std::shared_ptr<const MatrixSource> embed_tokens;
  std::vector<LayerWeights> layers;
  ops::Norm norm;
  const ops::Matrix* lm_head = nullptr;

  // What the pointers above point to.
  std::vector<std::unique_ptr<ops::Matrix>> matrices;
  std::vector<ops::Array<float>> vectors;
  std::vector<std::vector<ops::FeedForward>> experts;
};

Weights load_weights(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Quant quant,
                     const Observer& observer);

}  // namespace weir::model
