#include "model/weights.h"

#include "base/format.h"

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
  Loader(const checkpoint::Config& config, ops::Device& device, Precision precision)
      : config_(config), device_(device), precision_(precision) {}

  /// Moves the tensors to the device, and finds the layers and the last norm under the prefix.
  template <class Files>
  Weights load(const Files& files, const std::string& prefix, const Observer& observer) {
    move_to_device(files, observer);
    for (std::size_t i = 0; i < config_.layers.size(); ++i) {
      weights_.layers.push_back(layer(concat(prefix, "layers.", i, '.'), config_.layers[i]));
    }
    weights_.norm = norm(prefix + "norm");
    return std::move(weights_);
  }

 private:
  template <class Files>
  void move_to_device(const Files& files, const Observer& observer) {
    std::uint64_t total = 0;
    std::uint64_t done = 0;
    checkpoint::for_each_tensor(files, [&](const TensorSpec& tensor) {
      if (is_packed(tensor, config_)) total += 2 * tensor.size();
    });
    checkpoint::for_each_tensor(files, [&](const TensorSpec& tensor) {
      if (!tensor.is_matrix()) {
        std::vector<float> values = files.vector(tensor.name);
        if (tensor.role == checkpoint::Role::convolution) values = by_tap(values);
        weights_.vector_names[tensor.name] =
            weights_.vectors.emplace_back(device_.adopt<float>(values)).data();
      } else if (is_packed(tensor, config_)) {
        const auto source = files.matrix(tensor.name);
        const Quant quant = precision_.quant;
        const bool on_host = is_on_host(tensor, precision_);
        auto packed =
            on_host ? device_.host()->pack(*source, host_format(tensor, *source, quant))
                    : device_.pack(*source, device_format(tensor, *source, config_, precision_));
        auto& owners = on_host ? weights_.host_matrices : weights_.matrices;
        weights_.matrix_names[tensor.name] = owners.emplace_back(std::move(packed)).get();
        if (observer.progress) observer.progress("loading", done += 2 * tensor.size(), total);
      }
    });
  }

  const ops::Matrix* matrix(const std::string& name) const { return weights_.matrix(name); }
  const float* vector(const std::string& name) const { return weights_.vector(name); }
  ops::Norm norm(const std::string& name) const { return {vector(name), config_.epsilon}; }

  LayerWeights layer(const std::string& at, const checkpoint::LayerConfig& kinds) {
    LayerWeights layer{at, norm(at + "input_layernorm"), norm(at + "post_attention_layernorm")};
    switch (kinds.ffn) {
      case checkpoint::Ffn::dense: layer.mlp = feed_forward(at + "mlp."); break;
      case checkpoint::Ffn::experts: layer.mlp = experts(at + "mlp."); break;
    }
    return layer;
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

  const checkpoint::Config& config_;
  ops::Device& device_;
  const Precision precision_;
  Weights weights_;
};

}  // namespace

Weights load_weights(const checkpoint::Checkpoint& checkpoint, ops::Device& device,
                     Precision precision, const Observer& observer) {
  const checkpoint::Config& config = checkpoint.config();
  Weights weights = Loader(config, device, precision).load(checkpoint, "", observer);
  weights.embed_tokens = checkpoint.matrix("embed_tokens");
  weights.lm_head = weights.matrix(checkpoint::head_name(config));
  return weights;
}

Weights load_weights(const checkpoint::DraftHead& drafter, ops::Device& device, Precision precision,
                     const Observer& observer) {
  return Loader(drafter.config, device, precision).load(drafter, drafter.prefix(), observer);
}

}  // namespace weir::model
