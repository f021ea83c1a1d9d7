#include "checkpoint/safetensors/folder.h"

#include <algorithm>
#include <set>

#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/decision.h"
#include "checkpoint/safetensors/config_json.h"
#include "checkpoint/safetensors/container.h"
#include "checkpoint/safetensors/quantised.h"
#include "checkpoint/safetensors/text_files.h"
#include "checkpoint/safetensors/tower.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

// A file that the user named and that is no shard, else model.safetensors, else the index's shards.
std::set<fs::path> weight_files(const fs::path& folder, const fs::path& named) {
  if (named.empty() && is_there(folder / "model.safetensors")) {
    return {folder / "model.safetensors"};
  }
  std::set<fs::path> shards;
  const Json index = Json::read_if_present(folder / "model.safetensors.index.json")["weight_map"];
  for (const std::string& tensor : index.keys()) {
    const fs::path shard = index[tensor].string();
    if (shard != shard.filename()) {
      damaged("the index names ", quote(shard.native()), ", which is outside the model's folder");
    }
    shards.insert(folder / shard);
  }
  if (!named.empty() && !shards.contains(folder / named.filename())) return {named};
  if (!shards.empty()) return shards;
  if (is_there(folder / "pytorch_model.bin") || is_there(folder / "pytorch_model.bin.index.json")) {
    unsupported("PyTorch's .bin files, so save the model as safetensors");
  }
  damaged(quote(folder.native()), " has neither model.safetensors nor an index of shards");
}

// Finds the config's tensors among those of the files.
class Weights {
 public:
  Weights(const Config& config, Quantisation quantisation, StoredTensors tensors)
      : zero_centred_(config.family == Family::qwen3_5),
        experts_(config.experts.count),
        quantisation_(quantisation),
        tensors_(std::move(tensors)) {
    // The prefix varies with the version that saved the model, so take it from a tensor that is
    // never quantised.
    constexpr std::string_view first_norm = "layers.0.input_layernorm.weight";
    for (const auto& [name, tensor] : tensors_.by_name) {
      if (name.starts_with("language_model.model.")) unsupported("MLX checkpoints");
      if (name.ends_with(first_norm) && name.find("mtp.") == name.npos) {
        prefix_ = name.substr(0, name.size() - first_norm.size());
      }
    }
  }

  Source find(const TensorSpec& spec) const {
    const bool outside = spec.role == Role::head || spec.name.starts_with("mtp.");
    const std::string module = outside ? spec.name : prefix_ + spec.name;
    const std::string parent = module.substr(0, module.rfind('.'));
    refuse_bias(module, spec.rows);
    const int size = spec.columns;
    const auto vector = [&](const std::string& name, const Shape& shape) {
      return tensors_.at(name).of_shape(shape).floats(1, size);
    };
    switch (spec.role) {
      case Role::norm:
      case Role::delta_norm: {
        Source weights = vector(module + ".weight", {size});
        if (spec.role == Role::delta_norm || !zero_centred_) return weights;
        return transformed(std::move(weights), [](float weight) { return 1 + weight; });
      }
      case Role::convolution: return vector(module + ".weight", {size / 4, 1, 4});
      case Role::time_bias: return vector(module, {size});
      case Role::decay:
        return transformed(vector(parent + ".A_log", {size}),
                           [](float log) { return -static_cast<float>(math::exp(log)); });
      case Role::expert: {
        const std::string experts = parent.substr(0, parent.rfind('.'));
        if (tensors_.find(experts + ".gate_up_proj")) return fused_expert(experts, spec);
        [[fallthrough]];
      }
      default: return linear_weights(tensors_, quantisation_, module, spec.rows, spec.columns);
    }
  }

 private:
  Source fused_expert(const std::string& experts, const TensorSpec& spec) const {
    const int parts = spec.name.ends_with("down_proj") ? 1 : 2;
    const int part = spec.name.ends_with("up_proj") ? 1 : 0;
    return tensors_.at(experts + (parts == 1 ? ".down_proj" : ".gate_up_proj"))
        .of_shape({experts_, parts * spec.rows, spec.columns})
        .floats(spec.rows, spec.columns, spec.expert * parts + part);
  }

  // AutoGPTQ gives every module a bias of zeros, which is harmless.
  void refuse_bias(const std::string& module, int rows) const {
    const StoredTensor* bias = tensors_.find(module + ".bias");
    if (bias && (bias->shape != Shape{rows} ||
                 std::ranges::count(read_all(*bias->floats(1, rows)), 0.0F) != rows)) {
      unsupported("biases (", quote(bias->name), ")");
    }
  }

  bool zero_centred_;
  int experts_;
  Quantisation quantisation_;
  StoredTensors tensors_;
  std::string prefix_ = "model.";
};

}  // namespace

StoredTensors read_tensors(const fs::path& folder, const fs::path& weights) {
  StoredTensors tensors;
  for (const fs::path& file : weight_files(folder, weights)) tensors.add_file(file);
  return tensors;
}

std::unique_ptr<Checkpoint> open_folder(const fs::path& folder, const fs::path& weights) {
  std::optional<Decider> decider = read_decider(folder);
  if (!is_there(folder / "config.json")) {
    fail(ErrorKind::bad_model, quote(folder.native()),
         " has no config.json; name a model's folder, or download the whole model");
  }
  const Json json = Json::read(folder / "config.json");
  Config config = read_config(json);
  const Quantisation quantisation = read_quantisation(json, folder);
  StoredTensors tensors = read_tensors(folder, weights);
  // transformers drops the head's tensors when it saves a model, and keeps the config's key.
  config.mtp = config.family == Family::qwen3_5 && tensors.find("mtp.norm.weight");
  FoundTower tower = find_tower(folder, json, config, tensors, quantisation);
  const Weights stored(config, quantisation, std::move(tensors));
  const auto find = [&](const TensorSpec& spec) { return stored.find(spec); };
  const auto text = [folder] { return read_text_files(folder); };
  auto text_model = decider ? make_decider(std::move(*decider), config, find, text)
                            : make_catalogue(config, find, text);
  return with_tower(std::move(text_model), std::move(tower));
}

}  // namespace weir::checkpoint
