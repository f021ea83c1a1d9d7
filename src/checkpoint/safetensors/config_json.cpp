#include "checkpoint/safetensors/config_json.h"

#include <numbers>

#include "checkpoint/damage.h"
#include "checkpoint/rope.h"

namespace weir::checkpoint {
namespace {

struct Architecture {
  std::string_view model_type;
  Family family;
  bool experts;
};

using enum Family;

constexpr Architecture architectures[] = {
    {"qwen4", qwen4, false},        {"qwen4_moe", qwen4, true},
    {"qwen4_exp", qwen4, true},     {"qwen3_5", qwen3_5, false},
    {"qwen3_5_moe", qwen3_5, true}, {"qwen3_next", qwen3_next, true},
    {"qwen3_vl", qwen3_vl, false},  {"qwen3_vl_moe", qwen3_vl, true},
    {"qwen3", qwen3, false},        {"qwen3_moe", qwen3, true},
    {"qwen2", qwen2, false},        {"llama", llama, false},
};

const Architecture& find_architecture(const std::string& model_type) {
  for (const Architecture& architecture : architectures) {
    if (model_type == architecture.model_type ||
        model_type == concat(architecture.model_type, "_text")) {
      return architecture;
    }
  }
  unsupported("the architecture ", quote(model_type), ", only ", known_families);
}

bool has_sigmoid_gate(const Cursor& text) {
  return text["output_gate_type"].text_or("") == "sigmoid";
}

void refuse_variants(const Cursor& text, Family family) {
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (text[key].boolean_or(false)) unsupported("biases ('", key, "')");
  }
  if (text["use_sliding_window"].boolean_or(false) && text["sliding_window"]) {
    unsupported("sliding-window attention ('use_sliding_window')");
  }
  if (text["rope_interleaved"].boolean_or(false)) unsupported("'rope_interleaved'");
  if (!text["attn_output_gate"].boolean_or(true)) unsupported("'attn_output_gate' set to false");
  for (const std::string_view key : {"hidden_act", "output_gate_type"}) {
    const std::string activation = text[key].text_or("silu");
    const bool is_gate = family == qwen4 && key != "hidden_act" && has_sigmoid_gate(text);
    if (activation != "silu" && activation != "swish" && !is_gate) {
      unsupported("the activation ", quote(activation), " ('", key, "')");
    }
  }
}

std::vector<LayerConfig> read_layers(const Cursor& text, Family family) {
  const int count = size(text["num_hidden_layers"], max_layers);
  const bool hybrid = traits(family).delta_layers;
  if (!text["layer_types"]) {
    return hybrid_layers(count,
                         hybrid ? size_or(text["full_attention_interval"], max_layers, 4) : 1);
  }
  std::vector<LayerConfig> layers;
  for (const Cursor& type : text["layer_types"].items()) {
    const bool delta = hybrid && type.text() == "linear_attention";
    const bool sparse = family == qwen4 && (type.text() == "indexed_attention" ||
                                            type.text() == "qwen_sparse_attention");
    if (!delta && !sparse && type.text() != "full_attention") {
      unsupported("layers of type ", quote(type.text()));
    }
    layers.push_back({delta ? Mixer::delta : Mixer::attention});
  }
  if (std::ssize(layers) != count) {
    damaged("'layer_types' lists ", layers.size(), " layers, but 'num_hidden_layers' is ", count);
  }
  return layers;
}

// Llama 3 slows the long waves by `factor`, keeps the short ones, and blends those between.
void scale_as_llama3(const Cursor& rope, int context, std::vector<float>& frequencies) {
  const auto factor = static_cast<float>(rope["factor"].number());
  const double low = rope["low_freq_factor"].number();
  const double high = rope["high_freq_factor"].number();
  const int original = size_or(rope["original_max_position_embeddings"], max_context, context);
  if (!(factor >= 1 && low > 0 && high >= low && high < 1e30)) {
    damaged("the factors of 'llama3' RoPE scaling are out of range");
  }
  for (float& frequency : frequencies) {
    const float wavelength = 1 / frequency * (2 * std::numbers::pi_v<float>);
    if (wavelength > original / low) {
      frequency /= factor;
    } else if (wavelength >= original / high) {
      const float blend =
          (1 / wavelength * static_cast<float>(original) - static_cast<float>(low)) /
          static_cast<float>(high - low);
      frequency = (1 - blend) * frequency / factor + blend * frequency;
    }
  }
}

/// `setting` finds a key wherever transformers would.
Yarn read_yarn(const auto& setting, int context) {
  Yarn yarn{.original_context =
                size_or(setting("original_max_position_embeddings"), max_context, context),
            .truncate = setting("truncate").boolean_or(true),
            .scale = setting("attention_factor").optional_number()};
  yarn.factor = setting("factor").number_or(static_cast<double>(context) / yarn.original_context);
  yarn.beta_fast = setting("beta_fast").number_or(yarn.beta_fast);
  yarn.beta_slow = setting("beta_slow").number_or(yarn.beta_slow);
  const double turned = setting("mscale").number_or(0);
  const double all = setting("mscale_all_dim").number_or(0);
  if (!yarn.scale && turned != 0 && all != 0) {
    yarn.scale = yarn_scale(yarn.factor, turned) / yarn_scale(yarn.factor, all);
  }
  return yarn;
}

void read_rope(const Cursor& text, Config& config) {
  const Cursor rope = text["rope_scaling"].or_else(text["rope_parameters"]);
  const auto setting = [&](const char* key) {
    return rope[key].or_else(text["rope_parameters"][key]).or_else(text[key]);
  };
  const bool hybrid = traits(config.family).delta_layers;
  const double usual_share = hybrid && config.family != qwen4 ? 0.25 : 1;
  const double share = setting("partial_rotary_factor").number_or(usual_share);
  if (!(share > 0 && share <= 1) || (!hybrid && share != 1)) {
    unsupported("a 'partial_rotary_factor' of ", share, " in this architecture");
  }
  AttentionConfig& attention = config.attention;
  attention.rope_frequencies =
      rope_frequencies(setting("rope_theta").number_or(config.family == qwen3_vl ? 500000 : 10000),
                       static_cast<int>(attention.head_size * share));

  const std::string type = rope["rope_type"].or_else(rope["type"]).text_or("default");
  if (type == "llama3") {
    scale_as_llama3(rope, config.context, attention.rope_frequencies);
  } else if (type == "yarn") {
    stretch(config, read_yarn(setting, config.context));
  } else if (type != "default") {
    unsupported("RoPE scaling of type ", quote(type));
  }

  if (!traits(config.family).vision) return;
  std::vector<std::int32_t> sections;
  for (const Cursor& section : setting("mrope_section").items()) {
    sections.push_back(static_cast<std::int32_t>(section.integer(0, max_head_size)));
  }
  attention.rope_axes =
      interleaved_axes(config.family, attention.rope_frequencies.size(), sections);
}

/// The defaults are transformers' own.
void read_qwen4(const Cursor& text, bool has_experts, Config& config) {
  config.residual = {size_or(text["hc_count"], max_streams, 4),
                     size_or(text["hc_lowrank"], max_width, 320)};
  if (size_or(text["indexer_kv_heads"], max_heads, 1) != 1)
    unsupported("several 'indexer_kv_heads'");
  config.attention.indexer = {size_or(text["indexer_n_heads"], max_heads, has_experts ? 4 : 16),
                              size_or(text["indexer_head_dim"], max_head_size, 256),
                              size_or(text["indexer_compress_ratio"], max_width, 4),
                              size_or(text["indexer_budget"], max_width, 2048)};
}

DeltaConfig read_delta(const Cursor& text) {
  const int taps = size_or(text["linear_conv_kernel_dim"], max_width, 4);
  if (taps != 4) unsupported("a convolution of ", taps, " taps ('linear_conv_kernel_dim'), only 4");
  return {.key_heads = size(text["linear_num_key_heads"], max_heads),
          .value_heads = size(text["linear_num_value_heads"], max_heads),
          .key_size = size(text["linear_key_head_dim"], max_head_size),
          .value_size = size(text["linear_value_head_dim"], max_head_size),
          .sigmoid_gate = has_sigmoid_gate(text)};
}

ExpertsConfig read_experts(const Cursor& text, Family family) {
  const bool shares = traits(family).delta_layers;
  if (!text["mlp_only_layers"].items().empty() ||
      size_or(text["decoder_sparse_step"], max_layers, 1) != 1) {
    unsupported("dense layers among experts ('mlp_only_layers', 'decoder_sparse_step')");
  }
  return {.count = size(text["num_experts"].or_else(text["num_local_experts"]), max_experts),
          .active = size(text["num_experts_per_tok"], max_experts),
          .width = size(text["moe_intermediate_size"], max_width),
          .shared_width = shares ? size(text["shared_expert_intermediate_size"], max_width) : 0,
          .renormalise = family == qwen3_5 || family == qwen3_vl ||
                         text["norm_topk_prob"].boolean_or(family != qwen3)};
}

Config read_shape(const Cursor& file, const Cursor& text, const Architecture& architecture,
                  std::vector<LayerConfig> layers) {
  Config config;
  config.family = architecture.family;
  const FamilyTraits& family = traits(config.family);
  config.vocabulary = size(text["vocab_size"], max_width);
  config.hidden = size(text["hidden_size"], max_width);
  config.context =
      size_or(text["max_position_embeddings"], max_context, config.family == llama ? 2048 : 32768);
  config.epsilon = static_cast<float>(text["rms_norm_eps"].number_or(1e-6));
  config.tied_head =
      file["tie_word_embeddings"].or_else(text["tie_word_embeddings"]).boolean_or(false);
  config.layers = std::move(layers);

  AttentionConfig& attention = config.attention;
  attention.heads = size(text["num_attention_heads"], max_heads);
  attention.kv_heads = size_or(text["num_key_value_heads"], max_heads, attention.heads);
  const int usual_head_size = family.delta_layers ? 256
                              : !family.qk_norm || architecture.experts
                                  ? config.hidden / attention.heads
                                  : 128;
  attention.head_size = size_or(text["head_dim"], max_head_size, usual_head_size);
  attention.gated = family.delta_layers;
  attention.qk_norm = family.qk_norm;
  attention.biased = config.family == qwen2;
  read_rope(text, config);
  if (config.family == qwen4) read_qwen4(text, architecture.experts, config);

  if (family.delta_layers) config.delta = read_delta(text);
  if (architecture.experts) {
    use_experts(config, read_experts(text, config.family));
  } else {
    config.ffn_width = size(text["intermediate_size"], max_width);
  }
  check(config);
  return config;
}

}  // namespace

Config read_config(const Cursor& file) {
  if (is_dflash(file)) not_a_model("a DFlash drafter");
  const Architecture& architecture = find_architecture(file["model_type"].text());
  const Cursor text = file["text_config"].or_else(file);
  refuse_variants(text, architecture.family);
  return read_shape(file, text, architecture, read_layers(text, architecture.family));
}

Cursor dflash_field(const Cursor& file, std::string_view key) {
  return file["dflash_config"][key].or_else(file[key]);
}

bool is_dflash(const Cursor& file) { return file["dflash_config"] || file["target_layer_ids"]; }

Config read_dflash_body(const Cursor& file) {
  return read_shape(file, file, find_architecture("qwen3"),
                    hybrid_layers(size(file["num_hidden_layers"], max_layers), 1));
}

}  // namespace weir::checkpoint
