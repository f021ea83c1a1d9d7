#include "checkpoint/tensors.h"

#include "base/format.h"
#include "checkpoint/checkpoint.h"

namespace weir::checkpoint {

void for_each_tensor(const Config& config, const std::function<void(const TensorSpec&)>& visit) {
  const int hidden = config.hidden;
  visit({"embed_tokens", Role::embedding, config.vocabulary, hidden});

  for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
    bool in_ffn = false;
    const auto add = [&](std::string_view name, Role role, int rows, int columns, int expert = -1) {
      visit({concat("layers.", layer, '.', name), role, rows, columns, layer, expert, in_ffn});
    };
    const auto add_ffn = [&](const std::string& prefix, int width, int expert = -1) {
      const Role role = expert < 0 ? Role::projection : Role::expert;
      add(prefix + ".gate_proj", role, width, hidden, expert);
      add(prefix + ".up_proj", role, width, hidden, expert);
      add(prefix + ".down_proj", role, hidden, width, expert);
    };

    add("input_layernorm", Role::norm, 1, hidden);
    if (config.layers[layer] == Mixer::attention) {
      const AttentionConfig& attention = config.attention;
      const int queries = attention.heads * attention.head_size;
      const int keys = attention.kv_heads * attention.head_size;
      add("self_attn.q_proj", Role::projection, attention.gated ? 2 * queries : queries, hidden);
      add("self_attn.k_proj", Role::projection, keys, hidden);
      add("self_attn.v_proj", Role::projection, keys, hidden);
      add("self_attn.o_proj", Role::projection, hidden, queries);
      if (attention.qk_norm) {
        add("self_attn.q_norm", Role::norm, 1, attention.head_size);
        add("self_attn.k_norm", Role::norm, 1, attention.head_size);
      }
    } else {
      const DeltaConfig& delta = config.delta;
      const int values = delta.value_heads * delta.value_size;
      const int channels = 2 * delta.key_heads * delta.key_size + values;
      add("linear_attn.in_proj_qkv", Role::projection, channels, hidden);
      add("linear_attn.in_proj_z", Role::projection, values, hidden);
      add("linear_attn.in_proj_a", Role::gate, delta.value_heads, hidden);
      add("linear_attn.in_proj_b", Role::gate, delta.value_heads, hidden);
      add("linear_attn.conv1d", Role::convolution, 1, channels * 4);
      add("linear_attn.decay", Role::decay, 1, delta.value_heads);
      add("linear_attn.dt_bias", Role::time_bias, 1, delta.value_heads);
      add("linear_attn.norm", Role::delta_norm, 1, delta.value_size);
      add("linear_attn.out_proj", Role::projection, hidden, values);
    }

    add("post_attention_layernorm", Role::norm, 1, hidden);
    in_ffn = true;
    const ExpertsConfig& experts = config.experts;
    if (experts.count == 0) {
      add_ffn("mlp", config.ffn_width);
      continue;
    }
    add("mlp.gate", Role::gate, experts.count, hidden);
    for (int expert = 0; expert < experts.count; ++expert) {
      add_ffn(concat("mlp.experts.", expert), experts.width, expert);
    }
    if (experts.shared_width > 0) {
      add_ffn("mlp.shared_expert", experts.shared_width);
      add("mlp.shared_expert_gate", Role::gate, 1, hidden);
    }
  }

  visit({"norm", Role::norm, 1, hidden});
  if (config.readout > 0) {
    visit({"readout", Role::head, config.readout, hidden});
  } else if (!config.tied_head) {
    visit({"lm_head", Role::head, config.vocabulary, hidden});
  }
}

const char* head_name(const Config& config) {
  return config.readout > 0 ? "readout" : config.tied_head ? "embed_tokens" : "lm_head";
}

std::uint64_t count_parameters(const Config& config) {
  std::uint64_t count = 0;
  for_each_tensor(config, [&](const TensorSpec& tensor) { count += tensor.size(); });
  return count;
}

}  // namespace weir::checkpoint
