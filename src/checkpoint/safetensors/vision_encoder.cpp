#include "checkpoint/safetensors/vision_encoder.h"

#include <algorithm>
#include <cmath>

#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

void require(const Cursor& section, const char* key, int value) {
  if (size_or(section[key], max_width, value) != value) {
    unsupported("a vision encoder whose ", quote(key), " is not ", value);
  }
}

// The defaults are transformers' own, which it may leave out of the file.
VisionConfig read_shape(const Cursor& vision) {
  require(vision, "patch_size", patch_side);
  require(vision, "spatial_merge_size", merge_side);
  require(vision, "temporal_patch_size", patch_frames);
  require(vision, "in_channels", 3);
  const std::string activation = vision["hidden_act"].text_or("gelu_pytorch_tanh");
  if (activation != "gelu_pytorch_tanh" && activation != "gelu_new") {
    unsupported("the activation ", quote(activation), " in a vision encoder");
  }
  const int positions = size_or(vision["num_position_embeddings"], max_width, 2304);
  return {
      .depth = size_or(vision["depth"], max_layers, 27),
      .width = size_or(vision["hidden_size"], max_width, 1152),
      .heads = size_or(vision["num_heads"], max_heads, 16),
      .ffn_width = size_or(vision["intermediate_size"], max_width, 4304),
      .output_width = size_or(vision["out_hidden_size"], max_width, 3584),
      .table_side = static_cast<int>(std::sqrt(positions)),
      .rope_theta = static_cast<float>(vision["rope_parameters"]["rope_theta"].number_or(10000))};
}

void read_processor(const std::filesystem::path& folder, VisionConfig& config) {
  const Cursor processor =
      read_optional_json(folder / "processor_config.json")["image_processor"].or_else(
          read_optional_json(folder / "preprocessor_config.json"));
  const auto read_area = [&](const char* key, const char* edge, int& area) {
    const Cursor field =
        processor[key].or_else(processor["size"][key]).or_else(processor["size"][edge]);
    if (field) area = std::min<std::int64_t>(field.integer(1, INT64_MAX), max_vision_pixels);
  };
  read_area("min_pixels", "shortest_edge", config.min_pixels);
  read_area("max_pixels", "longest_edge", config.max_pixels);
  read_channels(processor["image_mean"], config.mean);
  read_channels(processor["image_std"], config.deviation);
  constexpr int bicubic = 3;
  if (processor["resample"].number_or(bicubic) != bicubic ||
      std::abs(processor["rescale_factor"].number_or(1.0 / 255) * 255 - 1) > 1e-6 ||
      !processor["do_rescale"].boolean_or(true) || !processor["do_normalize"].boolean_or(true)) {
    unsupported("image processors that do not resize bicubically, divide by 255 and normalise");
  }
}

/// Empty if there is no vision encoder: text-only fine-tunes often keep its config.
std::string find_prefix(const StoredTensors& tensors) {
  constexpr std::string_view encoder = "visual.";
  for (const auto& [name, tensor] : tensors.by_name) {
    if (const std::size_t at = name.find(encoder); at != name.npos) {
      return name.substr(0, at + encoder.size());
    }
  }
  return {};
}

}  // namespace

void read_channels(const Cursor& field, std::array<float, 3>& values) {
  if (!field) return;
  const std::vector<Cursor> items = field.is_array() ? field.items() : std::vector(3, field);
  if (items.size() != 3) damaged("the image processor's mean and deviation must have 3 channels");
  for (int c = 0; c < 3; ++c) values[c] = static_cast<float>(items[c].number());
}

std::vector<int> read_deepstack(const Cursor& field) {
  std::vector<int> blocks;
  for (const Cursor& block : field.items())
    blocks.push_back(static_cast<int>(block.integer(0, max_layers)));
  return blocks;
}

FoundVision find_vision(const std::filesystem::path& folder, const Cursor& json, const Config& text,
                        const StoredTensors& tensors, const Quantisation& quantisation) {
  const std::string prefix = json["vision_config"] ? find_prefix(tensors) : "";
  if (prefix.empty()) return {};
  const auto vector = [&](const std::string& name, int size) {
    return tensors.at(name).of_shape({size}).floats(1, size);
  };
  const auto find = [&](const ModuleSpec& spec) -> Module {
    const std::string name = prefix + spec.name;
    const Source bias = spec.bias_size() > 0 ? vector(name + ".bias", spec.bias_size()) : nullptr;
    if (spec.kind == ModuleSpec::Kind::norm) return {vector(name + ".weight", spec.columns), bias};
    if (spec.name == "patch_embed.proj") {
      const Shape kernel{spec.rows, 3, patch_frames, patch_side, patch_side};
      return patch_module(tensors.at(name + ".weight")
                              .of_shape(kernel)
                              .floats(spec.rows, patch_frames * patch_values),
                          bias);
    }
    return {linear_weights(tensors, quantisation, name, spec.rows, spec.columns), bias};
  };
  return try_vision([&] {
    VisionConfig config = read_shape(json["vision_config"]);
    if (text.family == Family::qwen3_vl)
      config.deepstack = read_deepstack(json["vision_config"]["deepstack_visual_indexes"]);
    read_processor(folder, config);
    return std::make_shared<const Vision>(config, text, find);
  });
}

}  // namespace weir::checkpoint
