#include "checkpoint/config.h"

#include <algorithm>

#include "base/math.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint {

void check(const Config& config) {
  const AttentionConfig& attention = config.attention;
  if (attention.heads % attention.kv_heads != 0) {
    damaged(attention.heads, " attention heads cannot share ", attention.kv_heads, " KV heads");
  }
  if (attention.head_size <= 0 || attention.head_size > max_head_size ||
      attention.head_size % 2 != 0) {
    unsupported("attention heads of size ", attention.head_size);
  }
  if (std::ssize(attention.rope_frequencies) * 2 > attention.head_size) {
    damaged("RoPE turns ", attention.rope_frequencies.size() * 2, " dimensions of a head of ",
            attention.head_size);
  }
  for (const float frequency : attention.rope_frequencies) {
    if (!(frequency > 0 && frequency <= 1)) damaged("RoPE has a frequency of ", frequency);
  }
  const DeltaConfig& delta = config.delta;
  if (count_layers(config, Mixer::delta) > 0 && delta.value_heads % delta.key_heads != 0) {
    damaged(delta.value_heads, " value heads cannot share ", delta.key_heads, " key heads");
  }
  if (config.experts.active > config.experts.count) {
    damaged("a token cannot use ", config.experts.active, " of ", config.experts.count, " experts");
  }
  // Each expert costs memory before any weight is read, however small a file makes it.
  constexpr int max_in_all = 1 << 17;  // The largest published model has 47,104.
  if (const auto all = std::ssize(config.layers) * config.experts.count; all > max_in_all) {
    unsupported(all, " experts in all, only up to ", max_in_all);
  }
  if (!(config.epsilon > 0 && config.epsilon < 1))
    damaged("the norms' epsilon is ", config.epsilon);
}

std::vector<float> rope_frequencies(double theta, int dimensions) {
  if (!(theta >= 1 && theta < 1e30)) damaged("RoPE has a base of ", theta);
  if (dimensions <= 0 || dimensions > max_head_size || dimensions % 2 != 0) {
    unsupported("RoPE over ", dimensions, " dimensions of a head");
  }
  const double log_theta = math::log(static_cast<float>(theta));
  std::vector<float> frequencies;
  for (int i = 0; i < dimensions; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(dimensions);
    frequencies.push_back(1 / static_cast<float>(math::exp(exponent * log_theta)));
  }
  return frequencies;
}

std::vector<LayerConfig> hybrid_layers(int count, int interval) {
  std::vector<LayerConfig> layers(count, {Mixer::delta});
  for (int i = interval - 1; i < count; i += interval) layers[i].mixer = Mixer::attention;
  return layers;
}

void use_experts(Config& config, const ExpertsConfig& experts) {
  config.experts = experts;
  for (LayerConfig& layer : config.layers)
    layer.ffn = experts.count > 0 ? Ffn::experts : Ffn::dense;
}

int count_layers(const Config& config, Mixer mixer) {
  return static_cast<int>(std::ranges::count(config.layers, mixer, &LayerConfig::mixer));
}

}  // namespace weir::checkpoint
