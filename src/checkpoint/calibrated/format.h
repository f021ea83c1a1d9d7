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

constexpr int format_version = 2;

/// A copy has the lowest version that can describe its model. The second added the families from
/// Qwen4 on, and YaRN, with the fields that go with them.
inline int version_for(const Config& config) {
  const bool is_first = config.family < Family::qwen4 && config.attention.rope_scale == 1 &&
                        config.attention.yarn_factor == 1;
  return is_first ? 1 : 2;
}

/// The version, the config and the text settings. It is written last.
constexpr std::string_view manifest_file = "weir.json";
constexpr std::string_view tokenizer_file = "tokenizer.json";
constexpr std::string_view vocabulary_file = "vocabulary.json";  ///< Instead, from a GGUF.

/// By Mixer.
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
void for_each_size(SomeConfig& config, int version, const Visit& visit) {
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
  if (version < 2) return;
  visit("residual", "streams", config.residual.streams, 1, max_streams);
  visit("residual", "rank", config.residual.rank, 0, max_width);
  visit("indexer", "heads", config.attention.indexer.heads, 0, max_heads);
  visit("indexer", "head_size", config.attention.indexer.head_size, 0, max_head_size);
  visit("indexer", "ratio", config.attention.indexer.ratio, 0, max_width);
  visit("indexer", "budget", config.attention.indexer.budget, 0, max_width);
}

/// Calls visit(key, field, least, most) for each whole number of an n-gram table's config.
template <class SomeTable, class Visit>
void for_each_table_size(SomeTable& table, const Visit& visit) {
  visit("layer", table.layer, 0, max_layers);
  visit("rows", table.rows, 1, max_table_rows);
  visit("row_width", table.row_width, 1, max_width);
  visit("taps", table.taps, 1, max_ngram);
  visit("boundary", table.boundary, 0, max_context);
}

/// Calls visit(section, key, field) for each of its switches.
template <class SomeConfig, class Visit>
void for_each_switch(SomeConfig& config, int version, const Visit& visit) {
  visit("model", "tied_head", config.tied_head);
  visit("attention", "gated", config.attention.gated);
  visit("attention", "qk_norm", config.attention.qk_norm);
  visit("delta", "tiled_heads", config.delta.tiled_heads);
  visit("experts", "renormalise", config.experts.renormalise);
  if (version < 2) return;
  visit("attention", "biased", config.attention.biased);
  visit("delta", "sigmoid_gate", config.delta.sigmoid_gate);
}

}  // namespace weir::checkpoint::calibrated
