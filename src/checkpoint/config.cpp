#include "checkpoint/config.h"

#include <algorithm>

#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

void check_indexer(const AttentionConfig& attention) {
  const auto [heads, head_size, ratio, budget] = attention.indexer;
  if (heads == 0) return;
  if (ratio < 1 || 64 % ratio != 0) {
    unsupported("an indexer with blocks of ", ratio, " tokens, only a power of two up to 64");
  }
  if (budget < ratio || budget % ratio != 0) {
    damaged("the indexer's budget of ", budget, " tokens is not whole blocks of ", ratio);
  }
  if (head_size < 2 * std::ssize(attention.rope_frequencies) || head_size % 2 != 0) {
    damaged("RoPE cannot turn the indexer's heads of ", head_size);
  }
}

void check_table(const NgramConfig& table, const Config& config) {
  if (table.layer >= std::ssize(config.layers) ||
      std::ranges::count(config.ngrams, table.layer, &NgramConfig::layer) > 1) {
    damaged("an n-gram table is for layer ", table.layer, " of ", config.layers.size());
  }
  if (table.longest() < 2 || table.longest() > max_ngram || table.taps < 2 || table.heads.empty() ||
      table.heads.size() % (table.longest() - 1) != 0 ||
      table.heads.size() * table.row_width > max_width) {
    unsupported("n-grams of up to ", table.longest(), " tokens with ", table.heads.size(),
                " heads and ", table.taps, " taps");
  }
  for (const auto [rows, first_row] : table.heads) {
    if (rows < 1 || first_row < 0 || first_row > table.rows - rows) {
      damaged("a head of the n-gram table lies outside its ", table.rows, " rows");
    }
  }
}

}  // namespace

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
  if (!(attention.rope_scale > 0 && attention.rope_scale < 100)) {
    damaged("RoPE has a scale of ", attention.rope_scale);
  }
  check_indexer(attention);
  if (config.residual_width() > max_width ||
      (config.residual.streams > 1) != (config.residual.rank > 0)) {
    unsupported(config.residual.streams, " residual streams of ", config.hidden, " at a rank of ",
                config.residual.rank);
  }
  for (const NgramConfig& table : config.ngrams) check_table(table, config);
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

void NgramConfig::set_heads(std::span<const std::uint64_t> sizes,
                            std::span<const std::uint64_t> offsets) {
  if (sizes.size() != offsets.size()) {
    damaged("the n-gram table has ", sizes.size(), " sizes and ", offsets.size(), " offsets");
  }
  const auto narrow = [](std::uint64_t value) {
    return value > max_table_rows ? -1 : static_cast<int>(value);
  };
  for (std::size_t i = 0; i < sizes.size(); ++i)
    heads.push_back({narrow(sizes[i]), narrow(offsets[i])});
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

int grouped_head(const DeltaConfig& delta, int slot) {
  return slot % delta.key_heads * (delta.value_heads / delta.key_heads) + slot / delta.key_heads;
}

int count_layers(const Config& config, Mixer mixer) {
  return static_cast<int>(std::ranges::count(config.layers, mixer, &LayerConfig::mixer));
}

}  // namespace weir::checkpoint
