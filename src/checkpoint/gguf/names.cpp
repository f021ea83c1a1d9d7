#include "checkpoint/gguf/names.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/format.h"
#include "checkpoint/fused.h"

namespace weir::checkpoint::gguf {
namespace {

// Our names, after "layers.N.", and GGUF's, after "blk.N.". The converter has already added 1 to
// the zero-centred norms and turned A_log into the decay.
constexpr std::pair<std::string_view, std::string_view> names[] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"readout", "cls.output"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.conv1d", "ssm_conv1d"},
    {"linear_attn.decay", "ssm_a"},
    {"linear_attn.dt_bias", "ssm_dt"},
    {"linear_attn.norm", "ssm_norm"},
    {"linear_attn.out_proj", "ssm_out"},
    {"attn_hyper_connection.hc_norm", "hc_attn_norm"},
    {"attn_hyper_connection.input_mix_weight_down", "hc_attn_down"},
    {"attn_hyper_connection.input_mix_weight_up", "hc_attn_up"},
    {"attn_hyper_connection.block_inject_weight", "hc_attn_inject"},
    {"mlp_hyper_connection.hc_norm", "hc_ffn_norm"},
    {"mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down"},
    {"mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up"},
    {"mlp_hyper_connection.block_inject_weight", "hc_ffn_inject"},
    {"hyper_connection_mixer.hc_norm", "output_hc_norm"},
    {"hyper_connection_mixer.input_mix_weight_down", "output_hc_down"},
    {"hyper_connection_mixer.input_mix_weight_up", "output_hc_up"},
    {"self_attn.indexer.q_proj", "indexer.q_proj"},
    {"self_attn.indexer.k_proj", "indexer.k_proj"},
    {"self_attn.indexer.q_layernorm", "indexer.q_norm"},
    {"self_attn.indexer.k_layernorm", "indexer.k_norm"},
    {"ple.ple_embedding.ngram_embedding", table_module},
    {"ple.key_proj", "ple_key"},
    {"ple.value_proj", "ple_value"},
    {"ple.norm_key", "ple_norm_key"},
    {"ple.norm_query", "ple_norm_query"},
    {"ple.norm_conv", "ple_norm_conv"},
    {"ple.conv1d", "ple_conv1d"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    {"gate_proj", "ffn_gate_exps"},
    {"up_proj", "ffn_up_exps"},
    {"down_proj", "ffn_down_exps"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"mtp.fc", "nextn.eh_proj"},
    {"mtp.pre_fc_norm_embedding", "nextn.enorm"},
    {"mtp.pre_fc_norm_hidden", "nextn.hnorm"},
    {"mtp.norm", "nextn.shared_head_norm"},
    {"mtp.hyper_connection_mixer.hc_norm", "nextn.hc_head_norm"},
    {"mtp.hyper_connection_mixer.input_mix_weight_down", "nextn.hc_head_down"},
    {"mtp.hyper_connection_mixer.input_mix_weight_up", "nextn.hc_head_up"},
    {"dflash.fc", "fc"},
    {"dflash.hidden_norm", "enc.output_norm"},
    {"dflash.norm", "output_norm"},
    {"attention_conv.base_kernel", "attn_conv_base"},
    {"attention_conv.kernel_projection", "attn_conv_proj"},
    {"mlp_conv.base_kernel", "ffn_conv_base"},
    {"mlp_conv.kernel_projection", "ffn_conv_proj"},
    {"dflash.candidate_selector.hidden_projection", "selector_hidden"},
    {"dflash.candidate_selector.predecessor_codebook", "selector_predecessor"},
    {"dflash.candidate_selector.successor_codebook", "selector_successor"},
};

std::string_view gguf_name(const Config& config, const TensorSpec& spec) {
  std::string_view name = spec.name;
  if (spec.role == Role::bias) name.remove_suffix(name.size() - name.rfind('.'));
  if (spec.role == Role::expert) {
    name.remove_prefix(name.rfind('.') + 1);
  } else if (const std::size_t at = name.find("layers."); at != name.npos) {
    name.remove_prefix(name.find('.', name.find('.', at) + 1) + 1);
  }
  if (name == "post_attention_layernorm" && !traits(config.family).delta_layers) return "ffn_norm";
  return std::ranges::find(names, name, [](const auto& pair) { return pair.first; })->second;
}

// Matrices that read the same input, which a converter may store as one, row after row.
struct Merge {
  struct Part {
    std::string_view name;
    int rows = 0;
  };

  std::string_view whole;
  std::array<Part, 3> parts;
};

auto list_merges(const Config& config) {
  const auto& [attention, delta] = std::tie(config.attention, config.delta);
  const int queries = attention.heads * attention.head_size * (attention.gated ? 2 : 1);
  const int keys = attention.kv_heads * attention.head_size;
  const int values = delta.value_heads * delta.value_size;
  const int channels = 2 * delta.key_heads * delta.key_size + values;
  const int width = config.experts.width;
  const auto [streams, rank] = config.residual;
  return std::to_array<Merge>(
      {{"attn_qkv", {{{"attn_q", queries}, {"attn_k", keys}, {"attn_v", keys}}}},
       {"attn_qkv_gate", {{{"attn_qkv", channels}, {"attn_gate", values}}}},
       {"ssm_beta_alpha", {{{"ssm_beta", delta.value_heads}, {"ssm_alpha", delta.value_heads}}}},
       {"ffn_gate_up_exps", {{{"ffn_gate_exps", width}, {"ffn_up_exps", width}}}},
       {"hc_attn_down_inject", {{{"hc_attn_down", rank}, {"hc_attn_inject", streams}}}},
       {"hc_ffn_down_inject", {{{"hc_ffn_down", rank}, {"hc_ffn_inject", streams}}}}});
}

// Points the slice into a merged or fused tensor, if the block has one with this part.
void find_whole(const Config& config, const TensorSpec& spec, const std::string& block,
                const std::function<bool(const std::string&)>& has, Slice& slice) {
  const std::string_view name = gguf_name(config, spec);
  for (const auto& [whole, parts] : list_merges(config)) {
    const auto* own = std::ranges::find(parts, name, &Merge::Part::name);
    if (own == parts.end() || !has(concat(block, whole, slice.suffix))) continue;
    slice.module = concat(block, whole);
    slice.shape[0] = 0;
    for (const Merge::Part& part : parts) {
      if (part.name == name) slice.first_row = slice.shape[0];
      slice.shape[0] += part.rows;
    }
  }
  const auto part = fused_part(config, spec);
  if (!part || config.family != Family::qwen3_next) return;
  const std::string whole = block + (part->module.ends_with("_ba") ? "ssm_ba" : "ssm_in");
  if (!has(whole + ".weight")) return;
  slice.module = whole;
  slice.shape[0] = slice.rows = part->rows;
  slice.row_of = part->row_of;
}

// Ollama's own exports keep an MTP head under transformers' names, but for those within its layer.
void find_in_ollama_head(const Config& config, const TensorSpec& spec, Slice& slice) {
  const bool is_renamed = spec.name.starts_with("mtp.layers.") && spec.role != Role::expert;
  slice.module = is_renamed ? concat("mtp.layers.0.", gguf_name(config, spec)) : spec.name;
  slice.lacks_one = spec.role == Role::norm;
}

}  // namespace

Slice locate(const Config& config, const TensorSpec& spec,
             const std::function<bool(const std::string&)>& has) {
  const bool is_outer = spec.layer < 0 || spec.role == Role::table;
  const std::string block = is_outer ? "" : concat("blk.", spec.layer, '.');
  Slice slice{.module = concat(block, gguf_name(config, spec)), .picked = spec.rows};
  slice.columns = spec.role == Role::bias ? 1 : spec.run > 0 ? spec.run : spec.columns;
  slice.rows = static_cast<int>(spec.size() / slice.columns);
  slice.shape = {slice.rows, slice.columns};
  if (spec.role == Role::base_kernel)
    slice.shape = {2, spec.columns / 2 / config.hidden, config.hidden};
  if (spec.role == Role::decay || spec.role == Role::base_kernel) slice.suffix = "";
  if (spec.role == Role::bias) slice.suffix = ".bias";
  if (spec.role == Role::time_bias) slice.suffix = has(slice.module) ? "" : ".bias";

  if (spec.name.starts_with("mtp.") && has("mtp.fc.weight") &&
      !has(block + "nextn.eh_proj.weight")) {
    find_in_ollama_head(config, spec, slice);
    return slice;
  }
  if (!has(slice.name())) find_whole(config, spec, block, has, slice);
  if (spec.role == Role::expert) {
    slice.first_row += spec.expert * slice.shape[0];
    slice.shape.insert(slice.shape.begin(), config.experts.count);
  }
  // A Llama GGUF pairs the dimensions that RoPE turns together: a head's rows i and i + size / 2
  // are stored at 2i and 2i + 1.
  if (config.family == Family::llama &&
      (spec.name.ends_with("q_proj") || spec.name.ends_with("k_proj"))) {
    slice.row_of = [size = config.attention.head_size](int row) {
      const int i = row % size;
      return row - i + (2 * i < size ? 2 * i : 2 * i - size + 1);
    };
  }
  return slice;
}

}  // namespace weir::checkpoint::gguf
