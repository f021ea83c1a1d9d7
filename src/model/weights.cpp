#include "model/weights.h"

#include <utility>

#include "base/format.h"

namespace weir::model {
namespace {

using checkpoint::TensorSpec;

/// [channels][taps] to [taps][channels].
std::vector<float> by_tap(const std::vector<float>& conv, int taps) {
  const std::size_t channels = conv.size() / taps;
  std::vector<float> out(conv.size());
  for (std::size_t i = 0; i < conv.size(); ++i) {
    out[i % taps * channels + i / taps] = conv[i];
  }
  return out;
}

class Loader {
 public:
  Loader(const checkpoint::Config& config, ops::Device& device, Precision precision,
         const Observer& observer)
      : config_(config), device_(device), precision_(precision), observer_(observer) {}

  /// Moves the tensors to the device, and finds the layers and the last norm under the prefix.
  template <class Files>
  Weights load(const Files& files, const std::string& prefix) {
    move_to_device(files);
    for (std::size_t i = 0; i < config_.layers.size(); ++i) {
      weights_.layers.push_back(layer(concat(prefix, "layers.", i, '.'), config_.layers[i]));
      if (std::cmp_less(i, precision_.host_layers))
        cache({&std::get<ops::FeedForward>(weights_.layers.back().mlp), 1}, 0);
    }
    if (config_.residual.streams == 1) {
      weights_.norm = norm(prefix + "norm");
    } else {
      weights_.to_head = hyper_connection(prefix + "hyper_connection_mixer.");
    }
    return std::move(weights_);
  }

 private:
  template <class Files>
  void move_to_device(const Files& files) {
    checkpoint::for_each_tensor(files, [&](const TensorSpec& tensor) {
      if (is_packed(tensor, config_)) total_ += 2 * tensor.size();
    });
    checkpoint::for_each_tensor(files, [&](const TensorSpec& tensor) {
      if (!tensor.is_matrix()) {
        std::vector<float> values = files.vector(tensor.name);
        if (tensor.role == checkpoint::Role::convolution) values = by_tap(values, tensor.run);
        weights_.vector_names[tensor.name] =
            weights_.vectors.emplace_back(device_.adopt<float>(values)).data();
      } else if (tensor.role == checkpoint::Role::table) {
        weights_.tables[tensor.layer] = files.matrix(tensor.name);
      } else if (is_packed(tensor, config_)) {
        weights_.matrix_names[tensor.name] =
            weights_.matrices.emplace_back(pack(tensor, files.matrix(tensor.name))).get();
        if (!is_deferred(tensor, precision_)) report(tensor.size());
      }
    });
  }

  void report(std::uint64_t values) {
    if (observer_.progress) observer_.progress("loading", done_ += 2 * values, total_);
  }

  std::unique_ptr<ops::Matrix> pack(const TensorSpec& tensor, const Source& source) const {
    const ops::WeightFormat format = device_format(tensor, *source, config_, precision_);
    return is_deferred(tensor, precision_) ? device_.defer(source, format)
                                           : device_.pack(*source, format);
  }

  const ops::Matrix* matrix(const std::string& name) const { return weights_.matrix(name); }
  const float* vector(const std::string& name) const { return weights_.vector(name); }
  ops::Norm norm(const std::string& name) const { return {vector(name), config_.epsilon}; }

  ops::Connection hyper_connection(const std::string& at) const {
    const auto inject = weights_.vector_names.find(at + "block_inject_weight");
    return {{vector(at + "hc_norm"), config_.epsilon, config_.residual.streams},
            matrix(at + "input_mix_weight_down"),
            matrix(at + "input_mix_weight_up"),
            inject == weights_.vector_names.end() ? nullptr : inject->second};
  }

  ops::Connection connection(const std::string& plain, const std::string& hyper) const {
    return config_.residual.streams == 1 ? ops::Connection{norm(plain)} : hyper_connection(hyper);
  }

  LayerWeights layer(const std::string& at, const checkpoint::LayerConfig& kinds) {
    LayerWeights layer{at, connection(at + "input_layernorm", at + "attn_hyper_connection."),
                       connection(at + "post_attention_layernorm", at + "mlp_hyper_connection.")};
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
    if (precision_.resident_experts > 0) experts.cache = cache(routed, precision_.resident_experts);
    return experts;
  }

  ops::ExpertCache* cache(std::span<const ops::FeedForward> routed, int resident) {
    weights_.expert_caches.push_back(device_.cache_experts(routed, resident, precision_.streamed));
    report(3 * routed.size() * routed[0].up->rows * routed[0].up->columns);
    return weights_.expert_caches.back().get();
  }

  const checkpoint::Config& config_;
  ops::Device& device_;
  const Precision precision_;
  const Observer& observer_;
  std::uint64_t total_ = 0;
  std::uint64_t done_ = 0;
  Weights weights_;
};

}  // namespace

Weights load_weights(const checkpoint::Checkpoint& checkpoint, ops::Device& device,
                     Precision precision, const Observer& observer) {
  const checkpoint::Config& config = checkpoint.config();
  Weights weights = Loader(config, device, precision, observer).load(checkpoint, "");
  weights.embed_tokens = checkpoint.matrix("embed_tokens");
  if (const char* head = checkpoint::head_name(config); *head)
    weights.lm_head = weights.matrix(head);
  return weights;
}

Weights load_weights(const checkpoint::DraftHead& drafter, ops::Device& device, Precision precision,
                     const Observer& observer) {
  return Loader(drafter.config, device, precision, observer).load(drafter, drafter.prefix());
}

}  // namespace weir::model
