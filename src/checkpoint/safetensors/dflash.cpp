#include "checkpoint/safetensors/dflash.h"

#include "checkpoint/damage.h"
#include "checkpoint/safetensors/config_json.h"
#include "checkpoint/safetensors/quantised.h"
#include "checkpoint/safetensors/shards.h"

namespace weir::checkpoint {
namespace {

DflashConfig read_dflash(const Cursor& file, int layers) {
  const auto size = [&](std::string_view key, int min, int max) {
    return static_cast<int>(dflash_field(file, key).integer(min, max));
  };
  DflashConfig dflash{
      .block = dflash_field(file, "block_size") ? size("block_size", 2, max_block) : 16,
      .mask = size("mask_token_id", 0, max_width)};
  for (const Cursor& layer : dflash_field(file, "target_layer_ids").items()) {
    dflash.target_layers.push_back(static_cast<int>(layer.integer(0, max_layers)));
  }
  if (dflash_field(file, "num_target_layers")) {
    dflash.target_depth = size("num_target_layers", 1, max_layers);
  }
  if (dflash_field(file, "selector_rank")) {
    dflash.conv_taps = size("conv_kernel_size", 1, max_conv_taps);
    dflash.conv_group = size("conv_group_size", 1, max_width);
    dflash.selector_rank = size("selector_rank", 1, max_head_size);
    dflash.selector_top_k = size("selector_top_k", 1, max_heads);
  }

  const std::vector<Cursor> types = file["layer_types"].items();
  const Cursor causal = file["is_causal"].or_else(file["dflash_config"]["causal"]);
  for (int i = 0; i < layers; ++i) {
    const bool slides = i < std::ssize(types) && types[i].text() == "sliding_attention";
    dflash.layers.push_back(
        {slides ? size("sliding_window", 1, max_context) : 0, causal.boolean_or(slides)});
  }
  return dflash;
}

}  // namespace

std::optional<DraftHead> open_dflash_folder(const std::filesystem::path& folder,
                                            ModelFiles& files) {
  const Cursor file = read_optional_json(folder / "config.json");
  if (!is_dflash(file)) return std::nullopt;
  const Config config = read_dflash_body(file);
  const DflashConfig dflash = read_dflash(file, static_cast<int>(config.layers.size()));
  const Quantisation quantisation = read_quantisation(file, folder);
  const StoredTensors tensors = read_tensors(folder, {}, files);
  for (const auto& [name, tensor] : tensors.by_name) {
    if (name == "d2t" || name.find("markov") != name.npos || name.ends_with(".bias")) {
      unsupported("drafters that have the tensor ", quote(name));
    }
  }
  return make_dflash(config, dflash, [&](const TensorSpec& spec) {
    const std::string name = spec.name.substr(spec.name.find('.') + 1);
    const int size = spec.columns;
    if (spec.role == Role::base_kernel) {
      return tensors.at(name).of_shape({2, dflash.conv_taps, config.hidden}).floats(1, size);
    }
    if (!spec.is_matrix()) return tensors.at(name + ".weight").of_shape({size}).floats(1, size);
    if (const StoredTensor* codebook = tensors.find(name)) {
      return codebook->of_shape({spec.rows, size}).floats(spec.rows, size);
    }
    return linear_weights(tensors, quantisation, name, spec.rows, size);
  });
}

}  // namespace weir::checkpoint
