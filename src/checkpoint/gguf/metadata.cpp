#include "checkpoint/gguf/metadata.h"

#include <algorithm>

#include "checkpoint/damage.h"
#include "checkpoint/decision_formats.h"
#include "checkpoint/rope.h"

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

Family find_family(const ModelFields& model) {
  using enum Family;
  constexpr std::pair<std::string_view, Family> known[] = {
      {"qwen35", qwen3_5}, {"qwen3next", qwen3_next}, {"qwen3vl", qwen3_vl}, {"qwen3", qwen3}};
  const std::string& architecture = model.architecture;
  // Converters disagree on Qwen4's name.
  if (architecture.starts_with("qwen") && model["hyper_connection.count"]) return qwen4;
  for (const auto& [name, family] : known) {
    if (architecture == name || architecture == concat(name, "moe")) return family;
  }
  if (architecture == "qwen2") return qwen2;
  if (architecture == "llama") return llama;
  if (architecture == "clip") {
    fail(ErrorKind::bad_model,
         "this GGUF is a vision encoder (mmproj); name the model's main file");
  }
  if (architecture == "dflash") not_a_model("a DFlash drafter");
  unsupported("the architecture ", quote(architecture), ", only ", known_families);
}

bool has_experts(const ModelFields& model) {
  const Field count = model["expert_count"];
  return model.architecture.ends_with("moe") || (count && count.number() != 0);
}

void refuse_other_uses(const ModelFields& model) {
  if (const Field decider = model["decision.type"]) {
    refuse_decision_format(concat("a GGUF file (", quote(decider.key), ')'));
  }
  if (const Field causal = model["attention.causal"]; causal && causal.integer(0, 1) == 0) {
    unsupported("an embedder whose attention is not causal (", quote(causal.key), ')');
  }
}

enum class PoolingType { none, mean, cls, last, rank };  // As in llama.cpp.

PoolingType read_pooling_type(const ModelFields& model) {
  const Field type = model["pooling_type"];
  return static_cast<PoolingType>(type ? std::max<std::int64_t>(type.integer(-1, 4), 0) : 0);
}

void read_purpose(const ModelFields& model, Config& config) {
  const Contents& contents = model.contents;
  const PoolingType type = read_pooling_type(model);
  if (type == PoolingType::cls) unsupported("the pooling 'cls', only the last token and the mean");
  if (contents.has_prefix("dense_")) unsupported("an embedder that projects its vectors");
  if (type == PoolingType::mean || type == PoolingType::last) {
    config.purpose = Purpose::embedding;
    config.pooling = {type == PoolingType::mean ? Pooling::Kind::mean : Pooling::Kind::last};
  } else if (contents.has_prefix("cls.")) {
    const std::vector<std::string> labels = model["classifier.output_labels"].strings();
    if (type != PoolingType::rank || labels != std::vector<std::string>{"yes", "no"}) {
      unsupported("classifiers other than Qwen3-Reranker ('cls.output')");
    }
    config.purpose = Purpose::ranking;
    config.readout = 2;
  }
}

void refuse_variants(const ModelFields& model, Family family) {
  const Field window = model["attention.sliding_window"];
  if (window && window.number() != 0)
    unsupported("sliding-window attention (", quote(window.key), ")");
  if (has_experts(model) && !model.architecture.ends_with("moe") && !traits(family).delta_layers) {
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
  const FamilyTraits& family = traits(config.family);
  AttentionConfig attention{.heads = model.size("attention.head_count", max_heads),
                            .gated = family.delta_layers,
                            .qk_norm = family.qk_norm,
                            .biased = config.family == Family::qwen2};
  // Ollama gives each layer a count, which is 0 where there is no attention.
  std::vector<std::int32_t> counts = model["attention.head_count_kv"].integers(0, max_heads);
  if (counts.empty()) counts = {attention.heads};
  attention.kv_heads = std::ranges::max(counts);
  std::erase(counts, 0);
  if (counts.empty() || std::ranges::min(counts) != attention.kv_heads) {
    unsupported("layers with different counts of KV heads, or none ('attention.head_count_kv')");
  }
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
  if (family.vision) {
    attention.rope_axes = interleaved_axes(
        config.family, turned / 2, model["rope.dimension_sections"].integers(0, max_head_size));
  }
  return attention;
}

void read_rope_scaling(const ModelFields& model, Config& config) {
  const ModelFields scaling{model.contents, model.architecture + ".rope.scaling"};
  const std::string type = scaling["type"] ? scaling["type"].string() : "none";
  if (type == "none") return;
  if (type != "yarn") unsupported("RoPE scaling of type ", quote(type));
  const auto number = [&](std::string_view key, double absent) {
    return scaling[key] ? scaling[key].number() : absent;
  };
  if (number("yarn_ext_factor", 1) != 1 || number("yarn_log_multiplier", 0) != 0) {
    unsupported("this variant of YaRN ('yarn_ext_factor', 'yarn_log_multiplier')");
  }
  Yarn yarn{
      .factor = scaling["factor"].number(),
      .original_context = scaling.size_or("original_context_length", max_context, config.context),
      .truncate = number("yarn_truncate", 1) != 0};
  yarn.beta_fast = number("yarn_beta_fast", yarn.beta_fast);
  yarn.beta_slow = number("yarn_beta_slow", yarn.beta_slow);
  yarn.scale = number("yarn_attn_factor", yarn_scale(yarn.factor)) * number("attn_factor", 1);
  stretch(config, yarn);
}

// One converter writes every ratio as 0, and then the file does not say. Both published models'
// blocks have 4 tokens.
IndexerConfig read_indexer(const ModelFields& model) {
  std::vector<std::int32_t> ratios = model["attention.compress_ratios"].integers(0, max_width);
  std::erase(ratios, 0);
  if (ratios.empty()) ratios = {4};
  if (std::ranges::min(ratios) != std::ranges::max(ratios)) {
    unsupported("layers with different 'attention.compress_ratios'");
  }
  return {.heads = model.size("attention.indexer.head_count", max_heads),
          .head_size = model.size("attention.indexer.key_length", max_head_size),
          .ratio = ratios[0],
          .budget = model.size("attention.indexer.top_k", max_width)};
}

DeltaConfig read_delta(const ModelFields& model, Family family) {
  const Field reordered = model["ssm.v_head_reordered"];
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
          .tiled_heads = reordered ? reordered.integer(0, 1) == 1 : family != Family::qwen3_next,
          .sigmoid_gate = family == Family::qwen4};
}

ExpertsConfig read_experts(const ModelFields& model, Family family) {
  const Field renormalise = model["expert_weights_norm"];
  return {.count = model.size("expert_count", max_experts),
          .active = model.size("expert_used_count", max_experts),
          .width = model.size("expert_feed_forward_length", max_width),
          .shared_width = traits(family).delta_layers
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
  read_rope_scaling(model, config);
  if (traits(family).delta_layers) config.delta = read_delta(model, family);
  if (family == Family::qwen4) {
    config.residual = {model.size("hyper_connection.count", max_streams),
                       model.size("hyper_connection.low_rank", max_width)};
    config.attention.indexer = read_indexer(model);
  }
  if (has_experts(model)) {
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
  if (is_adapter(contents)) {
    fail(ErrorKind::bad_model,
         "this GGUF is a LoRA adapter; name its model, and give this to --lora");
  }
  const Family family = find_family(model);
  refuse_other_uses(model);
  refuse_variants(model, family);
  Config config = read_shape(model, family);
  read_purpose(model, config);
  return config;
}

bool is_adapter(const Contents& contents) {
  const Field kind = contents["general.type"];
  return kind && kind.string() == "adapter";
}

bool lacks_block_size(const Contents& contents) {
  const ModelFields model{contents, contents["general.architecture"].string()};
  const std::vector<std::int32_t> ratios =
      model["attention.compress_ratios"].integers(0, max_width);
  return model["attention.indexer.top_k"] && std::ranges::count(ratios, 0) == std::ssize(ratios);
}

std::optional<NgramConfig> read_ngram_config(const Contents& contents) {
  const ModelFields ple{contents, contents["general.architecture"].string() + ".ple"};
  const std::vector<std::int32_t> layers = ple["layers"].integers(0, max_layers);
  if (layers.empty()) return std::nullopt;
  if (layers.size() > 1) unsupported("several n-gram tables in a GGUF");
  NgramConfig table{.layer = layers[0],
                    .taps = ple.size("conv_kernel", max_ngram),
                    .boundary = static_cast<Token>(ple["eos_token_id"].integer(0, max_context)),
                    .multipliers = ple["layer_multipliers"].words()};
  table.set_heads(ple["head_vocab_sizes"].words(), ple["head_offsets"].words());
  return table;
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
  // After a prompt, that token would end the reply before it began.
  const bool pools =
      read_pooling_type({contents, contents["general.architecture"].string()}) != PoolingType::none;
  if (const Field add = tokenizer["add_eos_token"]; pools && add && add.integer(0, 1) == 1) {
    vocabulary.add_eos = eos;
  }
  if (const Field field = contents["tokenizer.chat_template.rerank"])
    text.rerank_template = field.string();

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
