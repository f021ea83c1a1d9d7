#include <algorithm>
#include <cmath>
#include <set>

#include "base/ascii.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/fused.h"
#include "checkpoint/json_file.h"
#include "checkpoint/lora/adapter.h"
#include "checkpoint/safetensors/container.h"

namespace weir::checkpoint::lora {
namespace {

/// Without what the classes around the model put before its own names.
std::string_view bare_name(std::string_view name) {
  for (const std::string_view wrapper : {"base_model.", "model.", "language_model."}) {
    if (name.starts_with(wrapper)) return bare_name(name.substr(wrapper.size()));
  }
  return name;
}

/// A pattern's key is a regular expression for the end of a module's name. PEFT itself writes
/// `.*\.NAME`, when it adapts experts that the model has fused.
std::string ending_of(std::string_view key) {
  constexpr std::string_view any_parent = R"(.*\.)";
  std::string ending(
      key.substr(key.starts_with(any_parent) ? any_parent.size() : key.starts_with('^')));
  for (std::size_t at = 0; (at = ending.find(R"(\.)", at)) != ending.npos;) ending.erase(at, 1);
  if (ending.find_first_of("^$*+?()[]{}|\\") != ending.npos)
    unsupported("the 'alpha_pattern' ", quote(key), " of this adapter");
  return ending;
}

void refuse_other_methods(const Cursor& settings) {
  if (const std::string type = settings["peft_type"].text_or("LORA"); type != "LORA") {
    unsupported("adapters of the type ", quote(type), ", only LoRA");
  }
  for (const char* key : {"use_dora", "use_qalora", "fan_in_fan_out"}) {
    if (settings[key].boolean_or(false)) unsupported("adapters with ", quote(key));
  }
  for (const char* key :
       {"alora_invocation_tokens", "layer_replication", "arrow_config", "kasa_config"}) {
    if (settings[key]) unsupported("adapters with ", quote(key));
  }
  // The others, such as PiSSA, change the base weights too, and the adapter does not hold that.
  constexpr std::string_view plain[] = {"gaussian", "eva", "orthogonal", "mica", "nora"};
  if (const Cursor start = settings["init_lora_weights"];
      start.is_string() && std::ranges::count(plain, lower_case(start.text())) == 0) {
    unsupported("adapters that began as ", quote(start.text()),
                ", unless PEFT has converted them to plain LoRA");
  }
}

class PeftReader {
 public:
  PeftReader(const std::filesystem::path& folder, const Config& config, ModelFiles& files)
      : config_(config), settings_(read_json(folder / "adapter_config.json")) {
    refuse_other_methods(settings_);
    stored_.add_file(files.open(folder / "adapter_model.safetensors"));
    for (const auto& [name, tensor] : stored_.by_name)
      by_name_[std::string(bare_name(name))] = &tensor;
  }

  Change find(const TensorSpec& spec) {
    if (spec.role == Role::injection) return pair(spec.name, spec.columns / spec.run, spec.run);
    if (spec.role == Role::norm || spec.role == Role::delta_norm) {
      const Source weights = whole(spec.name + ".weight", {spec.columns});
      if (!weights || spec.role == Role::delta_norm || !traits(config_.family).delta_layers)
        return {.replacement = weights};
      return {.replacement = transformed(weights, [](float weight) { return 1 + weight; })};
    }
    if (!spec.is_matrix() || spec.role == Role::table) return {};
    if (const auto part = fused_part(config_, spec)) {
      Change change = pair(part->module, part->rows, spec.columns);
      if (change.left) change.left = picked_rows(change.left, spec.rows, part->row_of);
      return change;
    }
    Change change = spec.role == Role::embedding ? embedding_pair(spec)
                                                 : pair(spec.name, spec.rows, spec.columns);
    if (!change.left && spec.role == Role::expert) return stacked_pair(spec);
    for (const char* part : {".weight", ".base_layer.weight"}) {
      if (spec.layer >= 0 || change.replacement) break;
      change.replacement = whole(spec.name + part, {spec.rows, spec.columns});
    }
    return change;
  }

  Change pair(const std::string& module, int rows, int columns) {
    return pair(module, ".lora_A.weight", ".lora_B.weight", rows, columns);
  }

  /// Returns whether any was for a vision encoder that the model lacks.
  bool refuse_leftovers(bool has_vision) const {
    bool sees = false;
    for (const auto& [name, tensor] : by_name_) {
      if (used_.contains(tensor)) continue;
      sees = !has_vision && name.starts_with("visual.");
      if (!sees) refuse_leftover(tensor->name);
    }
    return sees;
  }

 private:
  const StoredTensor* peek(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  Source whole(const std::string& name, const Shape& shape) {
    const StoredTensor* tensor = peek(name);
    if (!tensor) return nullptr;
    if (tensor->shape != shape) refuse_misfit(tensor->name, tensor->shape, shape);
    used_.insert(tensor);
    return tensor->floats(shape.size() == 1 ? 1 : static_cast<int>(shape[0]),
                          static_cast<int>(shape.back()));
  }

  /// The pairs of `stack` matrices may lie in the two tensors together. They then adapt a
  /// `parameter`, and not the module that stores them.
  Change pair(const std::string& module, const char* a, const char* b, int rows, int columns,
              int stack = 1, const std::string& parameter = "") {
    const StoredTensor* first = peek(module + a);
    if (!first) return {};
    if (!peek(module + b)) damaged("the adapter lacks the second half of ", quote(first->name));
    const std::int64_t stored = first->shape.empty() ? 1 : first->shape[0];
    const std::int64_t rank = std::clamp<std::int64_t>(stored / stack, 1, max_head_size);
    Source right = whole(module + a, {rank * stack, columns});
    const double divisor =
        settings_["use_rslora"].boolean_or(false) ? std::sqrt(rank) : static_cast<double>(rank);
    std::string target = first->name.substr(0, first->name.rfind(a));
    if (!parameter.empty()) target = target.substr(0, target.rfind(".base_layer")) + parameter;
    return {whole(module + b, {rows, rank * stack}), std::move(right),
            static_cast<float>(alpha(target) / divisor)};
  }

  Change embedding_pair(const TensorSpec& spec) {
    const Change turned =
        pair(spec.name, ".lora_embedding_A", ".lora_embedding_B", spec.columns, spec.rows);
    if (!turned.left) return {};
    return {transposed(turned.right, 0, spec.rows),
            transposed(turned.left, 0, turned.left->columns()), turned.scale};
  }

  /// PEFT wraps a layer's experts once for each of their two tensors. A is [expert][rank][columns],
  /// and B [rows][rank][expert].
  Change stacked_pair(const TensorSpec& spec) {
    const std::string experts = spec.name.substr(0, spec.name.rfind(".experts.")) + ".experts";
    const int count = config_.experts.count;
    const bool is_down = spec.name.ends_with("down_proj");
    const int rows = (is_down ? 1 : 2) * spec.rows;
    for (const std::string& module : {experts, experts + ".base_layer"}) {
      const StoredTensor* a = peek(module + ".lora_A.weight");
      const StoredTensor* b = peek(module + ".lora_B.weight");
      if (!a || !b || a->shape.size() != 2 || b->shape.size() != 2 || a->shape[1] != spec.columns ||
          b->shape[0] != rows)
        continue;
      const Change all = pair(module, ".lora_A.weight", ".lora_B.weight", rows, spec.columns, count,
                              is_down ? ".down_proj" : ".gate_up_proj");
      const int rank = all.right->rows() / count;
      const int expert = spec.expert;
      const int first = spec.name.ends_with("up_proj") ? spec.rows : 0;
      const Source left =
          picked_rows(all.left, spec.rows, [first](int row) { return first + row; });
      return {picked_columns(left, rank, [=](int k) { return k * count + expert; }),
              picked_rows(all.right, rank, [=](int k) { return expert * rank + k; }), all.scale};
    }
    return {};
  }

  double alpha(std::string_view module) const {
    for (const Cursor& entry : settings_["alpha_pattern"].members()) {
      if (module.ends_with('.' + ending_of(entry.key()))) return entry.number();
    }
    return settings_["lora_alpha"].number_or(8);
  }

  const Config& config_;
  const Cursor settings_;
  StoredTensors stored_;
  std::map<std::string, const StoredTensor*> by_name_;
  std::set<const StoredTensor*> used_;
};

}  // namespace

Adapter read_peft(const std::filesystem::path& folder, const Config& config, const Vision* vision,
                  ModelFiles& files) {
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors"}) {
    if (is_there(folder / name)) continue;
    fail(ErrorKind::bad_model, quote(folder.string()), " has no ", name,
         "; give --lora a folder that PEFT has saved, or a GGUF adapter");
  }
  PeftReader reader(folder, config, files);
  Adapter adapter;
  const auto keep = [&](const std::string& name, Change change) {
    if (change.left || change.replacement) adapter.changes[name] = std::move(change);
  };
  for_each_tensor(config, [&](const TensorSpec& spec) { keep(spec.name, reader.find(spec)); });
  if (vision) {
    for_each_module(vision->config(), [&](const ModuleSpec& spec) {
      const std::string name = "visual." + spec.name;
      keep(name, reader.pair(name, spec.rows, spec.columns));
    });
  }
  if (reader.refuse_leftovers(vision)) {
    files.note("the adapter's changes to a vision encoder are not used, as the model has none");
  }
  return adapter;
}

}  // namespace weir::checkpoint::lora
