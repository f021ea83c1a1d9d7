#include "checkpoint/gguf/metadata.h"

#include <algorithm>

#include "checkpoint/damage.h"
#include "checkpoint/decision_formats.h"
#include "checkpoint/vision.h"

namespace weir::checkpoint::gguf {
namespace {

// The fields whose keys begin with the architecture's name.
struct ModelFields {
  const Contents& contents;
  std::string architecture;

  Field operator[](std::string_view key) const { return contents[concat(architecture, '.', key)]; }

  int size(std::string_view key, int max) const {
    return static_cast<int>((*this)[key].integer(1, max));
  }
  int size_or(std::string_view key, int max, int absent) const {
    return (*this)[key] ? size(key, max) : absent;
  }
};

Family find_family(const std::string& architecture) {
  if (architecture == "qwen35" || architecture == "qwen35moe") return Family::qwen3_5;
  if (architecture == "qwen3" || architecture == "qwen3moe") return Family::qwen3;
  if (architecture == "llama") return Family::llama;
  if (architecture == "clip") {
    fail(ErrorKind::bad_model,
         "this GGUF is a vision encoder (mmproj); name the model's main file");
  }
  if (architecture == "dflash") not_a_model("a DFlash drafter");
  if (architecture == "qwen3next") unsupported("Qwen3-Next ('qwen3next')");
  unsupported("the architecture ", quote(architecture),
              ", only Qwen3.5, 3.6, 3.8, Qwen3 and Llama");
}

void refuse_other_uses(const ModelFields& model) {
  if (const Field decider = model["decision.type"]) {
    refuse_decision_format(concat("a GGUF file (", quote(decider.key), ')'));
  }
  if (const Field kind = model.contents["general.type"]; kind && kind.string() == "adapter") {
    unsupported("LoRA adapters, so merge this one into its model");
  }
  if (const Field pooling = model["pooling_type"]; pooling && pooling.integer(-1, INT32_MAX) > 0) {
    not_for_chat(concat("it has a ", quote(pooling.key)));
  }
  if (const Field causal = model["attention.causal"]; causal && causal.integer(0, 1) == 0) {
    not_for_chat(concat(quote(causal.key), " is false"));
  }
  if (model.contents.has_prefix("cls.")) not_for_chat("it has a classifier's head");
}

void refuse_variants(const ModelFields& model) {
  const Field scaling = model["rope.scaling.type"];
  if (scaling && scaling.string() == "yarn") unsupported("YaRN RoPE scaling");
  if (scaling && scaling.string() != "none") {
    unsupported("RoPE scaling of type ", quote(scaling.string()));
  }
  const Field window = model["attention.sliding_window"];
  if (window && window.number() != 0)
    unsupported("sliding-window attention (", quote(window.key), ")");
  if (model["attention.head_count_kv"].is_array) {
    unsupported("a count of KV heads for each layer, as in Ollama's own exports");
  }
  const auto rotated = model.contents.fields.lower_bound("prism.hadamard.");
  if (rotated != model.contents.fields.end() && rotated->first.starts_with("prism.hadamard.")) {
    unsupported("rotated weights (", quote(rotated->first), ")");
  }
  const Field experts = model["expert_count"];
  if (!model.architecture.ends_with("moe") && experts && experts.number() != 0) {
    unsupported("experts in the architecture ", quote(model.architecture));
  }
}

// "block_count" should include the "nextn_predict_layers" blocks of an MTP head, whether or not
// their tensors are there. Tools that strip or add a head mend either field, or neither, so the
// tensors decide.
int count_blocks(const ModelFields& model, int interval) {
  const int blocks = model.size("block_count", max_layers);
  const Field extra = model["nextn_predict_layers"];
  const int declared = blocks - static_cast<int>(extra ? extra.integer(0, blocks - 1) : 0);
  const auto has = [&](int block, const char* name) {
    return model.contents.has_prefix(concat("blk.", block, '.', name));
  };
  const auto is_layer = [&](int block) {
    const bool attends = (block + 1) % interval == 0;
    return !has(block, "nextn.") && (block < declared || has(block, attends ? "attn_" : "ssm_"));
  };
  int count = 1;
  while (count < blocks && is_layer(count)) ++count;
  if (count == blocks && is_layer(count)) {
    damaged("the GGUF file has more layers than the ", blocks, " of its 'block_count'");
  }
  return count;
}

std::vector<LayerConfig> read_layers(const ModelFields& model, Family family) {
  const bool hybrid = traits(family).delta_layers;
  const int interval = hybrid ? model.size_or("full_attention_interval", max_layers, 4) : 1;
  const int count = count_blocks(model, interval);
  std::vector<LayerConfig> layers = hybrid_layers(count, interval);
  if (!hybrid) return layers;
  if (const Field field = model["attention.recurrent_layers"]) {
    const std::vector<std::int32_t> flags = field.integers(0, 1);
    if (std::ssize(flags) < count) damaged(quote(field.key), " lists too few layers");
    for (int i = 0; i < count; ++i) layers[i].mixer = flags[i] ? Mixer::delta : Mixer::attention;
  }
  return layers;
}

AttentionConfig read_attention(const ModelFields& model, const Config& config) {
  AttentionConfig attention{.heads = model.size("attention.head_count", max_heads),
                            .gated = traits(config.family).gated_attention,
                            .qk_norm = traits(config.family).qk_norm};
  attention.kv_heads = model.size_or("attention.head_count_kv", max_heads, attention.heads);
  const int size =
      model.size_or("attention.key_length", max_head_size, config.hidden / attention.heads);
  attention.head_size = size;
  if (model.size_or("attention.value_length", max_head_size, size) != size) {
    unsupported("keys and values of different sizes");
  }
  const int turned = model.size_or("rope.dimension_count", max_head_size, size);
  if (!attention.gated && turned != size)
    unsupported("RoPE over part of a head in this architecture");
  const Field theta = model["rope.freq_base"];
  attention.rope_frequencies = rope_frequencies(theta ? theta.number() : 10000, turned);
  if (attention.gated) {
    attention.rope_axes =
        interleaved_axes(turned / 2, model["rope.dimension_sections"].integers(0, max_head_size));
  }
  return attention;
}

DeltaConfig read_delta(const ModelFields& model) {
  const int taps = model.size("ssm.conv_kernel", max_width);
  if (taps != 4) unsupported("a convolution of ", taps, " taps ('ssm.conv_kernel'), only 4");
  const int value_heads = model.size("ssm.time_step_rank", max_heads);
  const int values = model.size("ssm.inner_size", value_heads * max_head_size);
  if (values % value_heads != 0) {
    damaged("'ssm.inner_size' is ", values, ", which ", value_heads, " heads cannot share");
  }
  return {.key_heads = model.size("ssm.group_count", max_heads),
          .value_heads = value_heads,
          .key_size = model.size("ssm.state_size", max_head_size),
          .value_size = values / value_heads,
          .tiled_heads = true};
}

ExpertsConfig read_experts(const ModelFields& model, Family family) {
  const Field renormalise = model["expert_weights_norm"];
  return {.count = model.size("expert_count", max_experts),
          .active = model.size("expert_used_count", max_experts),
          .width = model.size("expert_feed_forward_length", max_width),
          .shared_width = traits(family).shared_expert
                              ? model.size("expert_shared_feed_forward_length", max_width)
                              : 0,
          .renormalise = !renormalise || renormalise.integer(0, 1) == 1};
}

int count_vocabulary(const Contents& contents) {
  const auto embedding = contents.tensors.find("token_embd.weight");
  const std::uint64_t rows = embedding != contents.tensors.end()
                                 ? embedding->second.shape[0]
                                 : contents["tokenizer.ggml.tokens"].count;
  if (rows < 1 || rows > max_width) damaged("the GGUF file has a vocabulary of ", rows, " tokens");
  return static_cast<int>(rows);
}

Sampling read_sampling(const Contents& contents) {
  const auto number = [&](std::string_view key) -> std::optional<float> {
    const Field field = contents[concat("general.sampling.", key)];
    if (!field) return std::nullopt;
    return static_cast<float>(field.number());
  };
  Sampling sampling{.temperature = number("temp"),
                    .top_p = number("top_p"),
                    .min_p = number("min_p"),
                    .repetition_penalty = number("penalty_repeat")};
  if (const Field top_k = contents["general.sampling.top_k"]) {
    sampling.top_k = std::max(0, static_cast<int>(top_k.integer(-1, max_context)));
  }
  return sampling;
}

Config read_shape(const ModelFields& model, Family family) {
  const Contents& contents = model.contents;
  Config config;
  config.family = family;
  config.name = read_name(contents);
  config.vocabulary = count_vocabulary(contents);
  config.hidden = model.size("embedding_length", max_width);
  config.context = model.size("context_length", max_context);
  config.epsilon = static_cast<float>(model["attention.layer_norm_rms_epsilon"].number());
  config.tied_head = !contents.tensors.contains("output.weight");
  config.layers = read_layers(model, config.family);
  config.attention = read_attention(model, config);
  if (traits(family).delta_layers) config.delta = read_delta(model);
  if (model.architecture.ends_with("moe")) {
    use_experts(config, read_experts(model, family));
  } else {
    config.ffn_width = model.size("feed_forward_length", max_width);
  }
  check(config);
  return config;
}

}  // namespace

std::string read_name(const Contents& contents) {
  const Field name = contents["general.name"];
  return name ? name.string() : "";
}

Config read_config(const Contents& contents) {
  const ModelFields model{contents, contents["general.architecture"].string()};
  const Family family = find_family(model.architecture);
  refuse_other_uses(model);
  refuse_variants(model);
  return read_shape(model, family);
}

std::pair<Config, DflashConfig> read_dflash(const Contents& contents) {
  const ModelFields model{contents, "dflash"};
  const Config config = read_shape(model, Family::qwen3);
  DflashConfig dflash{
      .block =
          model["block_size"] ? static_cast<int>(model["block_size"].integer(2, max_block)) : 16,
      .mask = static_cast<Token>(contents["tokenizer.ggml.mask_token_id"].integer(0, max_width))};
  // The file counts the embedding as layer 0.
  for (const std::int32_t layer : model["target_layers"].integers(1, max_layers)) {
    dflash.target_layers.push_back(layer - 1);
  }
  if (contents.tensors.contains("selector_hidden.weight")) {
    dflash.conv_taps = model.size("conv_kernel_size", max_conv_taps);
    dflash.conv_group = model.size("conv_group_size", max_width);
    dflash.selector_rank = model.size("selector_rank", max_head_size);
    dflash.selector_top_k = model.size("selector_top_k", max_heads);
  }
  const Field window = model["attention.sliding_window"];
  const Field causal = model["attention.causal"];
  const std::vector<std::int32_t> pattern =
      model["attention.sliding_window_pattern"].integers(0, 1);
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const bool slides = window && (pattern.empty() || (i < pattern.size() && pattern[i] == 1));
    const int size = slides ? static_cast<int>(window.integer(0, max_context)) : 0;
    dflash.layers.push_back({size, causal ? causal.integer(0, 1) == 1 : size > 0});
  }
  return {config, dflash};
}

TextAssets read_text(const Contents& contents, int rows) {
  const ModelFields tokenizer{contents, "tokenizer.ggml"};
  const std::string kind = tokenizer["model"].string();
  if (kind != "gpt2") unsupported("the tokenizer ", quote(kind), ", only byte-level BPE ('gpt2')");

  StoredVocabulary vocabulary{.tokens = tokenizer["tokens"].strings(),
                              .types = tokenizer["token_type"].integers(0, 6),
                              .merges = tokenizer["merges"].strings(),
                              .pre_tokenizer = tokenizer["pre"].string()};
  const std::vector<std::string>& tokens = vocabulary.tokens;
  if (tokens.empty() || std::ssize(tokens) > rows ||
      (!vocabulary.types.empty() && vocabulary.types.size() != tokens.size())) {
    damaged("the GGUF file has ", tokens.size(), " tokens, ", vocabulary.types.size(),
            " token types and an embedding of ", rows, " rows");
  }
  const auto token = [&](std::string_view key) -> std::optional<Token> {
    if (!tokenizer[key]) return std::nullopt;
    return static_cast<Token>(tokenizer[key].integer(0, std::ssize(tokens) - 1));
  };

  TextAssets text{.sampling = read_sampling(contents)};
  if (const Field field = contents["tokenizer.chat_template"]) text.chat_template = field.string();
  if (const auto bos = token("bos_token_id")) {
    text.bos_token = tokens[*bos];
    const Field add = tokenizer["add_bos_token"];
    if (add ? add.integer(0, 1) == 1 : vocabulary.pre_tokenizer == "llama-bpe")
      vocabulary.add_bos = bos;
  }
  const std::optional<Token> eos = token("eos_token_id");
  const std::optional<Token> named[] = {eos, token("eot_token_id"), token("eom_token_id")};
  if (eos) text.eos_token = tokens[*eos];

  // The converter keeps only one of a model's end tokens, so the others go by their spelling.
  constexpr std::string_view endings[] = {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>",
                                          "<|eot_id|>", "<|eom_id|>"};
  for (Token id = 0; id < std::ssize(tokens); ++id) {
    if (std::ranges::count(named, id) > 0 || std::ranges::count(endings, tokens[id]) > 0) {
      text.end_tokens.push_back(id);
    }
  }
  text.vocabulary = std::move(vocabulary);
  return text;
}

}  // namespace weir::checkpoint::gguf
