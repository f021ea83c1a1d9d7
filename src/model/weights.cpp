#include "model/weights.h"

#include <unordered_map>

#include "base/format.h"
#include "model/shapes.h"

namespace weir::model {
namespace {

using checkpoint::TensorSpec;

/// [channels][taps] to [taps][channels].
std::vector<float> by_tap(const std::vector<float>& conv) {
  const std::size_t channels = conv.size() / ops::conv_taps;
  std::vector<float> out(conv.size());
  for (std::size_t i = 0; i < conv.size(); ++i) {
    out[i % ops::conv_taps * channels + i / ops::conv_taps] = conv[i];
  }
  return out;
}

class Loader {
 public:
  Loader(const checkpoint::Checkpoint& checkpoint, ops::Device& device)
      : checkpoint_(checkpoint), config_(checkpoint.config()), device_(device) {}

  Weights load(Quant quant, const Observer& observer) {
    move_to_device(quant, observer);
    weights_.embed_tokens = checkpoint_.matrix("embed_tokens");
    for (std::size_t i = 0; i < config_.layers.size(); ++i) {
      weights_.layers.push_back(layer(concat("layers.", i, '.'), config_.layers[i]));
    }
    weights_.norm = norm("norm");
    weights_.lm_head = matrix(checkpoint::head_name(config_));
    return std::move(weights_);
  }

 private:
  void move_to_device(Quant quant, const Observer& observer) {
    std::uint64_t total = 0;
    std::uint64_t done = 0;
    checkpoint::for_each_tensor(config_, [&](const TensorSpec& tensor) {
      if (is_packed(tensor, config_)) total += 2 * tensor.size();
    });
    checkpoint::for_each_tensor(config_, [&](const TensorSpec& tensor) {
      if (!tensor.is_matrix()) {
        std::vector<float> values = checkpoint_.vector(tensor.name);
        if (tensor.role == checkpoint::Role::convolution) values = by_tap(values);
        vectors_[tensor.name] = weights_.vectors.emplace_back(device_.adopt<float>(values)).data();
      } else if (is_packed(tensor, config_)) {
        const auto source = checkpoint_.matrix(tensor.name);
        auto packed = device_.pack(*source, weight_format(tensor, *source, quant));
        matrices_[tensor.name] = weights_.matrices.emplace_back(std::move(packed)).get();
        if (observer.progress) observer.progress("loading", done += 2 * tensor.size(), total);
      }
    });
  }

  const ops::Matrix* matrix(const std::string& name) const { return matrices_.at(name); }
  const float* vector(const std::string& name) const { return vectors_.at(name); }
  ops::Norm norm(const std::string& name) const { return {vector(name), config_.epsilon}; }

  LayerWeights layer(const std::string& at, checkpoint::Mixer mixer) {
    LayerWeights layer{.input_layernorm = norm(at + "input_layernorm"),
                       .post_attention_layernorm = norm(at + "post_attention_layernorm")};
    if (mixer == checkpoint::Mixer::delta) {
      layer.mixer = delta(at + "linear_attn.");
    } else {
      layer.mixer = attention(at + "self_attn.");
    }
    if (config_.experts.count == 0) {
      layer.mlp = feed_forward(at + "mlp.");
    } else {
      layer.mlp = experts(at + "mlp.");
    }
    return layer;
  }

  DeltaWeights delta(const std::string& at) const {
    return {matrix(at + "in_proj_qkv"), matrix(at + "in_proj_z"), matrix(at + "in_proj_a"),
            matrix(at + "in_proj_b"),   matrix(at + "out_proj"),  vector(at + "conv1d"),
            vector(at + "decay"),       vector(at + "dt_bias"),   norm(at + "norm")};
  }

  AttentionWeights attention(const std::string& at) const {
    AttentionWeights weights{matrix(at + "q_proj"), matrix(at + "k_proj"), matrix(at + "v_proj"),
                             matrix(at + "o_proj")};
    if (config_.attention.qk_norm) {
      weights.q_norm = norm(at + "q_norm");
      weights.k_norm = norm(at + "k_norm");
    }
    return weights;
  }

  ops::FeedForward feed_forward(const std::string& at) const {
    return {matrix(at + "gate_proj"), matrix(at + "up_proj"), matrix(at + "down_proj")};
  }

  ops::Experts experts(const std::string& at) {
    std::vector<ops::FeedForward>& routed = weights_.experts.emplace_back();
    for (int i = 0; i < config_.experts.count; ++i) {
      routed.push_back(feed_forward(concat(at, "experts.", i, '.')));
    }
    ops::Experts experts{matrix(at + "gate"), routed, config_.experts.active,
                         config_.experts.renormalise};
    if (config_.experts.shared_width > 0) {
      experts.shared_gate = matrix(at + "shared_expert_gate");
      experts.shared = feed_forward(at + "shared_expert.");
    }
    return experts;
  }

  const checkpoint::Checkpoint& checkpoint_;
  const checkpoint::Config& config_;
  ops::Device& device_;
  Weights weights_;
  std::unordered_map<std::string, const ops::Matrix*> matrices_;
  std::unordered_map<std::string, const float*> vectors_;
};

}  // namespace

Weights load_weights(const checkpoint::Checkpoint& checkpoint, ops::Device& device, Quant quant,
                     const Observer& observer) {
  return Loader(checkpoint, device).load(quant, observer);
}

}  // namespace weir::model
