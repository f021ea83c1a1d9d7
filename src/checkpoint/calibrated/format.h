// The folder that `weir quantize` writes. docs/quantisation.md describes it for other readers.
//
// Users keep these. A change to anything here, or to the meaning of a tensor, needs a new version,
// and the reader must go on opening the old ones. A new part that older readers can leave unread,
// as they can the vision encoder and the MTP head, needs none.
#pragma once

#include <string>
#include <string_view>

#include "base/format.h"
#include "checkpoint/drafter.h"

namespace weir::checkpoint::calibrated {

constexpr int format_version = 1;

/// The version, the config and the text settings. It is written last.
constexpr std::string_view manifest_file = "weir.json";
constexpr std::string_view tokenizer_file = "tokenizer.json";
constexpr std::string_view vocabulary_file = "vocabulary.json";  ///< Instead, from a GGUF.

/// By Family, and by Mixer.
constexpr std::string_view family_names[] = {"qwen3_5", "qwen3", "llama"};
constexpr std::string_view mixer_names[] = {"attention", "delta"};

inline std::string weights_file(int layer) {
  return layer < 0 ? "outer.safetensors" : concat("layer-", layer, ".safetensors");
}

/// The text model's, and the MTP head's, which go in the file of the layer after its last.
inline void for_each_stored_tensor(const Config& config, const TensorVisitor& visit) {
  for_each_tensor(config, visit);
  if (config.mtp) for_each_mtp_tensor(config, visit);
}

/// Calls visit(section, key, field, least, most) for each whole number of a config.
template <class SomeConfig, class Visit>
void for_each_size(SomeConfig& config, const Visit& visit) {
  visit("model", "vocabulary", config.vocabulary, 1, max_width);
  visit("model", "hidden", config.hidden, 1, max_width);
  visit("model", "ffn_width", config.ffn_width, 0, max_width);
  visit("model", "context", config.context, 1, max_context);
  visit("attention", "heads", config.attention.heads, 1, max_heads);
  visit("attention", "kv_heads", config.attention.kv_heads, 1, max_heads);
  visit("attention", "head_size", config.attention.head_size, 1, max_head_size);
  visit("delta", "key_heads", config.delta.key_heads, 0, max_heads);
  visit("delta", "value_heads", config.delta.value_heads, 0, max_heads);
  visit("delta", "key_size", config.delta.key_size, 0, max_head_size);
  visit("delta", "value_size", config.delta.value_size, 0, max_head_size);
  visit("experts", "count", config.experts.count, 0, max_experts);
  visit("experts", "active", config.experts.active, 0, max_experts);
  visit("experts", "width", config.experts.width, 0, max_width);
  visit("experts", "shared_width", config.experts.shared_width, 0, max_width);
}

/// Calls visit(section, key, field) for each of its switches.
template <class SomeConfig, class Visit>
void for_each_switch(SomeConfig& config, const Visit& visit) {
  visit("model", "tied_head", config.tied_head);
  visit("attention", "gated", config.attention.gated);
  visit("attention", "qk_norm", config.attention.qk_norm);
  visit("delta", "tiled_heads", config.delta.tiled_heads);
  visit("experts", "renormalise", config.experts.renormalise);
}

}  // namespace weir::checkpoint::calibrated
