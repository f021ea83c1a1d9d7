#include "checkpoint/safetensors/folder.h"

#include <algorithm>

#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/decision.h"
#include "checkpoint/fused.h"
#include "checkpoint/safetensors/config_json.h"
#include "checkpoint/safetensors/ngram_table.h"
#include "checkpoint/safetensors/purpose.h"
#include "checkpoint/safetensors/quantised.h"
#include "checkpoint/safetensors/shards.h"
#include "checkpoint/safetensors/text_files.h"
#include "checkpoint/safetensors/vision_encoder.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

// What comes before the first name that ends so. Prefixes vary with the program that saved the
// model: "model.", "model.language_model.", "language_model.model.".
std::optional<std::string> prefix_before(const StoredTensors& tensors, std::string_view end) {
  for (const auto& [name, tensor] : tensors.by_name) {
    if (!name.ends_with(end)) continue;
    std::string prefix = name.substr(0, name.size() - end.size());
    if ((prefix.empty() || prefix.ends_with('.')) && prefix.find("mtp.") == prefix.npos)
      return prefix;
  }
  return std::nullopt;
}

// A norm is never quantised, so its name is always the same.
std::string text_prefix(const Config& config, const StoredTensors& tensors) {
  const char* norm =
      config.residual.streams > 1 ? "attn_hyper_connection.hc_norm" : "input_layernorm";
  return prefix_before(tensors, concat("layers.0.", norm, ".weight")).value_or("model.");
}

// The prefix of a stored head, in any format.
std::optional<std::string> head_prefix(const StoredTensors& tensors) {
  for (const char* name : {"lm_head.weight", "lm_head.qweight", "lm_head.weight_packed"}) {
    if (auto prefix = prefix_before(tensors, name)) return prefix;
  }
  return std::nullopt;
}

bool has_same_values(const MatrixSource& one, const MatrixSource& other) {
  std::vector<float> theirs;
  return for_each_band(one, [&](int row, std::span<const float> values) {
    theirs.resize(values.size());
    other.read(row, theirs);
    return std::ranges::equal(values, theirs);
  });
}

// Finds the config's tensors among those of the files.
class Weights {
 public:
  Weights(const Config& config, Quantisation quantisation, const StoredTensors& tensors)
      : config_(config),
        quantisation_(quantisation),
        tensors_(tensors),
        prefix_(text_prefix(config, tensors)),
        head_prefix_(head_prefix(tensors)),
        mtp_prefix_(prefix_before(tensors, "mtp.pre_fc_norm_hidden.weight")) {
    if (!mtp_prefix_) mtp_prefix_ = prefix_before(tensors, "mtp.norm.weight");
    // MLX turns the convolution, and adds the 1 to the norms, with nothing else to show it.
    const StoredTensor* conv = tensors.find(prefix_ + "layers.0.linear_attn.conv1d.weight");
    if (conv && conv->shape.size() == 3 && conv->shape[2] == 1) unsupported("MLX checkpoints");
  }

  bool has_head() const { return head_prefix_.has_value(); }
  bool has_mtp() const { return mtp_prefix_.has_value(); }

  // Whether the stored head, if any, is a copy of the embedding. Before the download, it is if its
  // type is the same.
  bool head_is_embedding(const Config& config) const {
    if (!has_head()) return true;
    const Source head = find({"lm_head", Role::head, config.vocabulary, config.hidden});
    const Source embedding = find({"embed_tokens", Role::embedding, head->rows(), head->columns()});
    const auto is_remote = [](const auto& entry) { return entry.second.start.file->is_remote(); };
    if (std::ranges::any_of(tensors_.by_name, is_remote)) {
      return head->stored_type() == embedding->stored_type();
    }
    return has_same_values(*head, *embedding);
  }

  Source find(const TensorSpec& spec) const {
    if (spec.name == "readout") return linear("score", spec.rows, spec.columns);
    const std::string prefix = (spec.role == Role::head         ? head_prefix_
                                : spec.name.starts_with("mtp.") ? mtp_prefix_
                                                                : prefix_)
                                   .value_or("");
    const std::string module = prefix + spec.name;
    const std::string parent = module.substr(0, module.rfind('.'));
    const int size = spec.columns;
    const auto vector = [&](const std::string& name, const Shape& shape) {
      return tensors_.at(name).of_shape(shape).floats(1, size);
    };
    switch (spec.role) {
      case Role::norm:
      case Role::delta_norm: {
        refuse_bias(module, 1);
        Source weights = vector(module + ".weight", {size});
        if (spec.role == Role::delta_norm || !traits(config_.family).delta_layers) return weights;
        return transformed(weights, [](float weight) { return 1 + weight; });
      }
      case Role::convolution:
        refuse_bias(module, size / spec.run);
        return vector(module + ".weight", {size / spec.run, 1, spec.run});
      case Role::injection: return linear(module, size / spec.run, spec.run);
      case Role::bias:
      case Role::time_bias: return vector(module, {size});
      case Role::decay:
        return transformed(vector(parent + ".A_log", {size}),
                           [](float log) { return -static_cast<float>(math::exp(log)); });
      case Role::table: return ngram_table(tensors_, quantisation_, module, size);
      case Role::expert: {
        const std::string experts = parent.substr(0, parent.rfind('.'));
        if (tensors_.find(experts + ".gate_up_proj")) return fused_expert(experts, spec);
        break;
      }
      default: break;
    }
    if (const auto part = fused_part(config_, spec)) {
      Source& whole = wholes_[part->module];
      if (!whole) whole = linear(prefix + part->module, part->rows, size);
      return picked_rows(whole, spec.rows, part->row_of);
    }
    if (spec.name == "mtp.fc" && config_.family == Family::qwen4) {
      return side_by_side(linear(module + "_embedding", spec.rows, size / 2),
                          linear(module + "_hidden", spec.rows, size / 2));
    }
    return linear(module, spec.rows, size);
  }

 private:
  Source linear(const std::string& module, int rows, int columns) const {
    const bool is_read = config_.attention.biased && !module.ends_with("o_proj") &&
                         module.find(".self_attn.") != module.npos;
    if (!is_read) refuse_bias(module, rows);
    return linear_weights(tensors_, quantisation_, module, rows, columns);
  }

  // Qwen3-VL's own files hold each expert's matrices transposed.
  Source fused_expert(const std::string& experts, const TensorSpec& spec) const {
    const int count = config_.experts.count;
    const int width = config_.experts.width;
    const StoredTensor& gate_up = tensors_.at(experts + ".gate_up_proj");
    const StoredTensor& down = tensors_.at(experts + ".down_proj");
    const bool is_down = spec.name.ends_with("down_proj");
    const int parts = is_down ? 1 : 2;
    const int part = spec.name.ends_with("up_proj") ? 1 : 0;
    const StoredTensor& all = is_down ? down : gate_up;
    if (gate_up.shape != Shape{count, config_.hidden, 2 * width} ||
        down.shape != Shape{count, width, config_.hidden}) {
      return all.of_shape({count, parts * spec.rows, spec.columns})
          .floats(spec.rows, spec.columns, spec.expert * parts + part);
    }
    const Source stored = all.floats(spec.columns, parts * spec.rows, spec.expert);
    return transposed(stored, part * spec.rows, spec.rows);
  }

  // AutoGPTQ gives every module a bias of zeros, which is harmless.
  void refuse_bias(const std::string& module, int rows) const {
    const StoredTensor* bias = tensors_.find(module + ".bias");
    if (!bias || bias->start.file->is_remote()) return;
    if (bias->shape != Shape{rows} ||
        std::ranges::count(read_all(*bias->floats(1, rows)), 0.0F) != rows) {
      unsupported("biases (", quote(bias->name), ")");
    }
  }

  const Config& config_;
  Quantisation quantisation_;
  const StoredTensors& tensors_;
  std::string prefix_;
  std::optional<std::string> head_prefix_;
  std::optional<std::string> mtp_prefix_;
  mutable std::map<std::string, Source> wholes_;  // Their parts share them.
};

}  // namespace

std::unique_ptr<Checkpoint> open_folder(const fs::path& folder, const fs::path& weights,
                                        ModelFiles& files) {
  std::optional<Decider> decider = read_decider(folder, files);
  if (!is_there(folder / "config.json")) {
    fail(ErrorKind::bad_model, quote(folder.string()),
         " has no config.json; name a model's folder, or download the whole model");
  }
  const Cursor json = read_json(folder / "config.json");
  Config config = read_config(json);
  if (!decider) read_purpose(folder, json, config);
  const Quantisation quantisation = read_quantisation(json, folder);
  const StoredTensors tensors = read_tensors(folder, weights, files);
  if (config.family == Family::qwen4) {
    config.ngrams = read_ngram_configs(json["text_config"].or_else(json), tensors,
                                       text_prefix(config, tensors));
    check(config);
  }
  const Weights stored(config, quantisation, tensors);
  const bool writes = !decider && config.purpose == Purpose::text;
  if (writes && !stored.has_head() && prefix_before(tensors, "score.weight")) {
    unsupported("a classifier's head ('score.weight') on a model of this class");
  }
  // A merge that trained the head leaves the config as it was. transformers does the same.
  if (writes && config.tied_head && !stored.head_is_embedding(config)) {
    config.tied_head = false;
    files.note("config.json ties the head to the embedding, but the files hold another head, ",
               "which is used");
  }
  // transformers drops the head's tensors when it saves a model, and keeps the config's key.
  config.mtp = traits(config.family).delta_layers && stored.has_mtp();
  FoundVision encoder = find_vision(folder, json, config, tensors, quantisation);
  const auto find = [&](const TensorSpec& spec) { return stored.find(spec); };
  const auto text = [folder] { return read_text_files(folder); };
  auto text_model = decider ? make_decider(std::move(*decider), config, find, text)
                            : make_catalogue(config, find, text);
  return with_vision(std::move(text_model), std::move(encoder));
}

}  // namespace weir::checkpoint
