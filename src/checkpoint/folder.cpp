#include "checkpoint/folder.h"

#include <set>

#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/config_json.h"
#include "checkpoint/damage.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/text_files.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

// A file that the user named and that is no shard, else model.safetensors, else the index's shards.
std::set<fs::path> weight_files(const fs::path& folder, const fs::path& named) {
  if (named.empty() && fs::exists(folder / "model.safetensors")) {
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
  if (fs::exists(folder / "pytorch_model.bin") ||
      fs::exists(folder / "pytorch_model.bin.index.json")) {
    unsupported("PyTorch's .bin files, so save the model as safetensors");
  }
  damaged(quote(folder.native()), " has neither model.safetensors nor an index of shards");
}

// Finds the config's tensors among those of the files.
class Weights {
 public:
  Weights(const Config& config, StoredTensors tensors)
      : zero_centred_(config.family == Family::qwen3_5),
        experts_(config.experts.count),
        tensors_(std::move(tensors)) {
    // The prefix varies with the version that saved the model, so take it from the embedding.
    constexpr std::string_view embedding = "embed_tokens.weight";
    for (const auto& [name, tensor] : tensors_) {
      if (name.starts_with("language_model.model.")) unsupported("MLX checkpoints");
      if (name.ends_with(embedding) && !name.starts_with("mtp.")) {
        prefix_ = name.substr(0, name.size() - embedding.size());
      }
    }
  }

  Source find(const TensorSpec& spec) const {
    const std::string module = spec.role == Role::head ? spec.name : prefix_ + spec.name;
    const std::string parent = module.substr(0, module.rfind('.'));
    if (tensors_.contains(module + ".bias")) unsupported("biases (", quote(module + ".bias"), ")");
    const int size = spec.columns;
    switch (spec.role) {
      case Role::norm:
      case Role::delta_norm: {
        Source weights = floats(module + ".weight", {size}, 1, size);
        if (spec.role == Role::delta_norm || !zero_centred_) return weights;
        return transformed(std::move(weights), [](float weight) { return 1 + weight; });
      }
      case Role::convolution: return floats(module + ".weight", {size / 4, 1, 4}, 1, size);
      case Role::time_bias: return floats(module, {size}, 1, size);
      case Role::decay:
        return transformed(floats(parent + ".A_log", {size}, 1, size),
                           [](float log) { return -static_cast<float>(math::exp(log)); });
      case Role::expert: {
        const std::string experts = parent.substr(0, parent.rfind('.'));
        if (tensors_.contains(experts + ".gate_up_proj")) return fused_expert(experts, spec);
        [[fallthrough]];
      }
      default: return floats(module + ".weight", {spec.rows, size}, spec.rows, size);
    }
  }

 private:
  Source fused_expert(const std::string& experts, const TensorSpec& spec) const {
    const int parts = spec.name.ends_with("down_proj") ? 1 : 2;
    const int part = spec.name.ends_with("up_proj") ? 1 : 0;
    return floats(experts + (parts == 1 ? ".down_proj" : ".gate_up_proj"),
                  {experts_, parts * spec.rows, spec.columns}, spec.rows, spec.columns,
                  spec.expert * parts + part);
  }

  // The `index`th matrix of this size in a tensor that must have this shape.
  Source floats(const std::string& name, const Shape& shape, int rows, int columns,
                std::uint64_t index = 0) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) damaged("tensor ", quote(name), " is missing");
    const StoredTensor& tensor = found->second;
    if (tensor.type != "F32" && tensor.type != "F16" && tensor.type != "BF16") {
      unsupported("the type ", quote(tensor.type), " of tensor ", quote(name));
    }
    if (tensor.shape != shape) {
      damaged("tensor ", quote(name), " has the shape ", describe(tensor.shape),
              ", but config.json calls for ", describe(shape));
    }
    const FloatType type = tensor.type == "F32"   ? FloatType::f32
                           : tensor.type == "F16" ? FloatType::f16
                                                  : FloatType::bf16;
    return float_matrix(tensor.start + index * rows * columns * bytes_of(type), type, rows,
                        columns);
  }

  bool zero_centred_;
  int experts_;
  StoredTensors tensors_;
  std::string prefix_ = "model.";
};

}  // namespace

std::unique_ptr<Checkpoint> open_folder(const fs::path& folder, const fs::path& weights) {
  if (!fs::exists(folder / "config.json")) {
    fail(ErrorKind::bad_model, quote(folder.native()),
         " has no config.json; name a model's folder, or download the whole model");
  }
  const Config config = read_config(Json::read(folder / "config.json"));
  StoredTensors tensors;
  for (const fs::path& file : weight_files(folder, weights)) read_safetensors(file, tensors);
  const Weights stored(config, std::move(tensors));
  return make_catalogue(
      config, [&](const TensorSpec& spec) { return stored.find(spec); },
      [folder] { return read_text_files(folder); });
}

}  // namespace weir::checkpoint
