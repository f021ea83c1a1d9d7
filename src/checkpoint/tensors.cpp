#include "checkpoint/tensors.h"

#include "base/format.h"
#include "checkpoint/checkpoint.h"

namespace weir::checkpoint {

namespace {

using Visit = std::function<void(const TensorSpec&)>;

/// Visits the tensors of one layer, or with -1, those after the last.
class LayerTensors {
 public:
  LayerTensors(const Config& config, int layer, const Visit& visit)
      : config_(config), hidden_(config.hidden), layer_(layer), visit_(visit) {}

  /// It goes by one name if it is a plain norm, and by another if it is a hyper-connection.
  void connection(std::string_view norm, const std::string& hyper) const {
    const auto [streams, rank] = config_.residual;
    const int width = config_.residual_width();
    if (streams == 1) return add(norm, Role::norm, 1, hidden_);
    add(hyper + ".hc_norm", Role::norm, 1, width);
    add(hyper + ".input_mix_weight_down", Role::projection, rank, width);
    add(hyper + ".input_mix_weight_up", Role::projection, width, rank);
    if (layer_ >= 0) add_rows(hyper + ".block_inject_weight", Role::injection, streams, width);
  }

  void all() {
    for (const NgramConfig& table : config_.ngrams) {
      if (table.layer == layer_) ngrams(table);
    }
    connection("input_layernorm", "attn_hyper_connection");
    switch (config_.layers[layer_].mixer) {
      case Mixer::attention: attention(); break;
      case Mixer::delta: gated_delta(); break;
    }
    connection("post_attention_layernorm", "mlp_hyper_connection");
    in_ffn_ = true;
    switch (config_.layers[layer_].ffn) {
      case Ffn::dense: ffn("mlp", config_.ffn_width); break;
      case Ffn::experts: mixture(); break;
    }
  }

 private:
  void attention() const {
    const AttentionConfig& shape = config_.attention;
    const int queries = shape.heads * shape.head_size;
    const int keys = shape.kv_heads * shape.head_size;
    const auto project = [&](const std::string& name, int rows) {
      add(name, Role::projection, rows, hidden_);
      if (shape.biased) add(name + ".bias", Role::bias, 1, rows);
    };
    project("self_attn.q_proj", shape.gated ? 2 * queries : queries);
    project("self_attn.k_proj", keys);
    project("self_attn.v_proj", keys);
    add("self_attn.o_proj", Role::projection, hidden_, queries);
    if (shape.qk_norm) {
      add("self_attn.q_norm", Role::norm, 1, shape.head_size);
      add("self_attn.k_norm", Role::norm, 1, shape.head_size);
    }
    if (const IndexerConfig& indexer = shape.indexer; indexer.heads > 0) {
      add("self_attn.indexer.q_proj", Role::gate, indexer.heads * indexer.head_size, hidden_);
      add("self_attn.indexer.k_proj", Role::gate, indexer.head_size, hidden_);
      add("self_attn.indexer.q_layernorm", Role::norm, 1, indexer.head_size);
      add("self_attn.indexer.k_layernorm", Role::norm, 1, indexer.head_size);
    }
  }

  void ngrams(const NgramConfig& table) const {
    const int width = config_.residual_width();
    add("ple.ple_embedding.ngram_embedding", Role::table, table.rows, table.row_width);
    add("ple.key_proj", Role::projection, width, table.width());
    add("ple.value_proj", Role::projection, hidden_, table.width());
    for (const char* norm : {"ple.norm_key", "ple.norm_query", "ple.norm_conv"}) {
      add(norm, Role::norm, 1, width);
    }
    add_rows("ple.conv1d", Role::convolution, width, table.taps);
  }

  void gated_delta() const {
    const DeltaConfig& delta = config_.delta;
    const int values = delta.value_heads * delta.value_size;
    const int channels = 2 * delta.key_heads * delta.key_size + values;
    add("linear_attn.in_proj_qkv", Role::projection, channels, hidden_);
    add("linear_attn.in_proj_z", Role::projection, values, hidden_);
    add("linear_attn.in_proj_a", Role::gate, delta.value_heads, hidden_);
    add("linear_attn.in_proj_b", Role::gate, delta.value_heads, hidden_);
    add_rows("linear_attn.conv1d", Role::convolution, channels, 4);
    add("linear_attn.decay", Role::decay, 1, delta.value_heads);
    add("linear_attn.dt_bias", Role::time_bias, 1, delta.value_heads);
    add("linear_attn.norm", Role::delta_norm, 1, delta.value_size);
    add("linear_attn.out_proj", Role::projection, hidden_, values);
  }

  void ffn(const std::string& prefix, int width, int expert = -1) const {
    const Role role = expert < 0 ? Role::projection : Role::expert;
    add(prefix + ".gate_proj", role, width, hidden_, expert);
    add(prefix + ".up_proj", role, width, hidden_, expert);
    add(prefix + ".down_proj", role, hidden_, width, expert);
  }

  void mixture() const {
    const ExpertsConfig& experts = config_.experts;
    add("mlp.gate", Role::gate, experts.count, hidden_);
    for (int expert = 0; expert < experts.count; ++expert) {
      ffn(concat("mlp.experts.", expert), experts.width, expert);
    }
    if (experts.shared_width > 0) {
      ffn("mlp.shared_expert", experts.shared_width);
      add("mlp.shared_expert_gate", Role::gate, 1, hidden_);
    }
  }

  void add(std::string_view name, Role role, int rows, int columns, int expert = -1) const {
    visit_({whole_name(name), role, rows, columns, layer_, expert, in_ffn_});
  }

  /// A vector that files hold as a matrix.
  void add_rows(std::string_view name, Role role, int rows, int run) const {
    visit_({whole_name(name), role, 1, rows * run, layer_, -1, false, run});
  }

  std::string whole_name(std::string_view name) const {
    return layer_ < 0 ? std::string(name) : concat("layers.", layer_, '.', name);
  }

  const Config& config_;
  const int hidden_;
  const int layer_;
  const Visit& visit_;
  bool in_ffn_ = false;
};

}  // namespace

void for_each_tensor(const Config& config, const Visit& visit) {
  const int hidden = config.hidden;
  visit({"embed_tokens", Role::embedding, config.vocabulary, hidden});
  for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
    LayerTensors(config, layer, visit).all();
  }
  LayerTensors(config, -1, visit).connection("norm", "hyper_connection_mixer");
  if (config.readout > 0) {
    visit({"readout", Role::head, config.readout, hidden});
  } else if (!config.tied_head && config.purpose == Purpose::text) {
    visit({"lm_head", Role::head, config.vocabulary, hidden});
  }
}

const char* head_name(const Config& config) {
  if (config.purpose == Purpose::embedding) return "";
  return config.readout > 0 ? "readout" : config.tied_head ? "embed_tokens" : "lm_head";
}

std::uint64_t count_parameters(const Config& config) {
  std::uint64_t count = 0;
  for_each_tensor(config, [&](const TensorSpec& tensor) { count += tensor.size(); });
  return count;
}

}  // namespace weir::checkpoint
