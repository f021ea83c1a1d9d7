#include "checkpoint/gguf/vision_encoder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "checkpoint/gguf/companions.h"
#include "checkpoint/gguf/metadata.h"
#include "weights/computed_source.h"
#include "weights/views.h"

namespace weir::checkpoint {
namespace gguf {
namespace {

namespace fs = std::filesystem;

// Our names, llama.cpp's and those of Ollama's own exports. A block's come after "blocks.N." and
// "v.blk.N.", and a deepstack merger's after its own prefix.
struct ModuleNames {
  std::string_view own;
  std::string_view usual;
  std::string_view ollama;
};

constexpr ModuleNames module_names[] = {
    {"patch_embed.proj", "v.patch_embd", "v.patch_embed"},
    {"pos_embed", "v.position_embd", "v.pos_embed"},
    {"norm1", "ln1", "norm1"},
    {"attn.qkv", "attn_qkv", "attn_qkv"},
    {"attn.proj", "attn_out", "attn_out"},
    {"norm2", "ln2", "norm2"},
    {"mlp.linear_fc1", "ffn_up", "mlp.linear_fc1"},
    {"mlp.linear_fc2", "ffn_down", "mlp.linear_fc2"},
    {"merger.norm", "v.post_ln", "v.merger.norm"},
    {"merger.linear_fc1", "mm.0", "v.merger.linear_fc1"},
    {"merger.linear_fc2", "mm.2", "v.merger.linear_fc2"},
    {"norm", "norm", "norm"},
    {"linear_fc1", "fc1", "linear_fc1"},
    {"linear_fc2", "fc2", "linear_fc2"},
};

std::string module_name(const Contents& contents, const VisionConfig& config,
                        std::string_view name) {
  std::string usual;
  std::string ollama;
  if (const bool is_block = name.starts_with("blocks.");
      is_block || name.starts_with("deepstack")) {
    name.remove_prefix(name.find('.') + 1);
    const int index = std::stoi(std::string(name));
    usual = is_block ? concat("v.blk.", index, '.')
                     : concat("v.deepstack.", config.deepstack[index], '.');
    ollama = is_block ? usual : concat("v.deepstack_merger.", index, '.');
    name.remove_prefix(name.find('.') + 1);
  }
  const ModuleNames& known = *std::ranges::find(module_names, name, &ModuleNames::own);
  ollama += known.ollama;
  return contents.tensors.contains(ollama + ".weight") ? ollama : concat(usual, known.usual);
}

void read_channels(const Field& field, std::array<float, 3>& values) {
  constexpr std::uint32_t f32 = 6;
  if (!field) return;
  if (field.type != f32 || field.count != 3) damaged(quote(field.key), " should be three floats");
  values = load<std::array<float, 3>>(field.bytes.data());
}

VisionConfig read_shape(const Contents& contents) {
  const Field projector = contents[contents["clip.projector_type"] ? "clip.projector_type"
                                                                   : "clip.vision.projector_type"];
  if (!projector) {
    fail(ErrorKind::bad_model, "this GGUF is no vision encoder; name the model's mmproj file");
  }
  if (projector.string() != "qwen3vl_merger") {
    unsupported("vision encoders of the type ", quote(projector.string()));
  }
  const auto field = [&](std::string_view key) { return contents[concat("clip.vision.", key)]; };
  const auto size = [&](std::string_view key, int max) {
    return static_cast<int>(field(key).integer(1, max));
  };
  if (size("patch_size", max_width) != patch_side ||
      size("spatial_merge_size", max_width) != merge_side) {
    unsupported("vision encoders with patches other than Qwen3.5's");
  }
  VisionConfig config{
      .depth = size("block_count", max_layers),
      .width = size("embedding_length", max_width),
      .heads = size("attention.head_count", max_heads),
      .ffn_width = size("feed_forward_length", max_width),
      .output_width = size("projection_dim", max_width),
      .table_side = std::max(1, size("image_size", 1 << 15) / patch_side),
      .epsilon = static_cast<float>(field("attention.layer_norm_epsilon").number())};
  const auto read_area = [&](std::string_view key, int& area) {
    if (field(key)) area = std::min(size(key, INT32_MAX), max_vision_pixels);
  };
  read_area("image_min_pixels", config.min_pixels);
  read_area("image_max_pixels", config.max_pixels);
  read_channels(field("image_mean"), config.mean);
  read_channels(field("image_std"), config.deviation);
  for (int block = 0; const int is_deep : field("is_deepstack_layers").integers(0, 1)) {
    if (is_deep) config.deepstack.push_back(block);
    ++block;
  }
  return config;
}

/// Ollama's own exports have the encoder inside the model, and leave some sizes to its tensors.
VisionConfig read_inner_shape(const Contents& contents, const Config& text) {
  const auto field = [&](std::string_view key) {
    return contents[concat(contents["general.architecture"].string(), ".vision.", key)];
  };
  const auto rows = [&](std::string_view module) {
    const auto found = contents.tensors.find(module_name(contents, {}, module) + ".weight");
    if (found == contents.tensors.end()) damaged("the vision encoder lacks ", quote(module));
    return static_cast<int>(std::clamp<std::int64_t>(found->second.shape[0], 1, max_width));
  };
  VisionConfig config{
      .depth = static_cast<int>(field("block_count").integer(1, max_layers)),
      .width = static_cast<int>(field("embedding_length").integer(1, max_width)),
      .heads = static_cast<int>(field("attention.head_count").integer(1, max_heads)),
      .ffn_width = rows("blocks.0.mlp.linear_fc1"),
      .output_width = text.hidden,
      .table_side = static_cast<int>(std::sqrt(rows("pos_embed"))),
      .deepstack = field("deepstack_visual_indexes").integers(0, max_layers)};
  for (const auto& [key, area] :
       {std::pair{"shortest_edge", &config.min_pixels}, {"longest_edge", &config.max_pixels}}) {
    if (field(key))
      *area = std::min<std::int64_t>(field(key).integer(1, INT64_MAX), max_vision_pixels);
  }
  read_channels(field("image_mean"), config.mean);
  read_channels(field("image_std"), config.deviation);
  return config;
}

Module find_module(const Contents& contents, const VisionConfig& config, const ModuleSpec& spec) {
  const std::string name = module_name(contents, config, spec.name);
  if (name.ends_with("attn_qkv") && !contents.tensors.contains(name + ".weight")) {
    const auto join = [&](const char* suffix, int columns) {
      std::vector<Source> parts;
      for (const char part : {'q', 'k', 'v'}) {
        const std::string own = concat(name.substr(0, name.size() - 3), part, suffix);
        parts.push_back(
            contents.at(own, {config.width, columns}).matrix(own, 0, config.width, columns));
      }
      return stacked(std::move(parts));
    };
    return {join(".weight", spec.columns), transposed(join(".bias", 1), 0, 1)};
  }
  const auto open = [&](const char* suffix, const Shape& shape, int rows, int columns) {
    return contents.at(name + suffix, shape).matrix(name + suffix, 0, rows, columns);
  };
  const auto matrix = [&](const char* suffix, const Shape& shape) {
    return open(suffix, shape, spec.rows, spec.columns);
  };
  const int biases = spec.bias_size();
  const Source bias = biases > 0 ? open(".bias", {biases}, 1, biases) : nullptr;
  if (spec.name != "patch_embed.proj") return {matrix(".weight", {spec.rows, spec.columns}), bias};

  if (!contents.tensors.contains(name + ".weight.1") && !contents["clip.vision.block_count"]) {
    const Shape kernel{3 * spec.rows, patch_frames, patch_side, patch_side};
    return patch_module(open(".weight", kernel, spec.rows, patch_frames * patch_values), bias);
  }
  const Shape frame{spec.rows, 3, patch_side, patch_side};
  const std::array frames{matrix(".weight", frame), matrix(".weight.1", frame)};
  const auto interleave = [frames](int row, std::span<float> out) {
    constexpr int plane = patch_side * patch_side;
    std::vector<float> values(out.size() / patch_frames);
    for (int which = 0; which < patch_frames; ++which) {
      frames[which]->read(row, values);
      for (std::size_t at = 0; at < values.size(); at += plane) {
        std::copy_n(&values[at], plane, &out[at * patch_frames + which * plane]);
      }
    }
  };
  return patch_module(std::make_shared<ComputedSource>(spec.rows, patch_frames * patch_values,
                                                       FloatType::f32, interleave),
                      bias);
}

bool has_own_encoder(const Contents& contents) {
  return contents.has_prefix("v.") && contents.has_prefix("blk.") &&
         !contents["clip.vision.block_count"];
}

std::shared_ptr<const Vision> read_vision(const Contents& contents, const Config& text) {
  const VisionConfig config =
      has_own_encoder(contents) ? read_inner_shape(contents, text) : read_shape(contents);
  return std::make_shared<const Vision>(
      config, text, [&](const ModuleSpec& spec) { return find_module(contents, config, spec); });
}

/// In the order of their names, which puts BF16 before F16 and Q8_0.
std::set<fs::path> list_mmproj(const fs::path& model, const ModelFiles& files) {
  for (const fs::path& folder : companion_folders(model)) {
    std::set<fs::path> paths = files.list(folder);
    std::erase_if(paths, [](const fs::path& path) { return !is_mmproj(path.string()); });
    if (!paths.empty()) return paths;
  }
  return {};
}

}  // namespace

FoundVision find_vision(const fs::path& model, const Contents& contents, const Config& text,
                        ModelFiles& files) {
  if (!traits(text.family).vision) return {};
  if (contents.has_prefix("v.")) return try_vision([&] { return read_vision(contents, text); });
  FoundVision none{.absence =
                       "no mmproj file is beside its GGUF; put the model's own there, or name "
                       "it with --mmproj"};
  std::map<std::string, std::pair<fs::path, FoundVision>> fitting;  // The first of each name.
  for (const fs::path& file : list_mmproj(model, files)) {
    std::string name;
    FoundVision encoder = try_vision([&] {
      const Contents mmproj = read_contents(file, files);
      auto vision = read_vision(mmproj, text);
      if (name = read_name(mmproj); names_another_size(name, text.name)) {
        fail(ErrorKind::bad_model, "the vision encoder is for ", quote(name), ", not ",
             quote(text.name), "; take both from one model, or name it with --mmproj");
      }
      return vision;
    });
    if (!encoder.vision) {
      none.fault = concat("in ", name_of(file), ", ", encoder.fault);
    } else if (is_same_name(name, text.name)) {
      return encoder;
    } else {
      fitting.try_emplace(name, file, std::move(encoder));
    }
  }
  if (fitting.size() > 1) {
    none.fault = "the mmproj files of several models are beside its GGUF; name one with --mmproj";
  }
  if (fitting.size() != 1) return none;
  const auto& [name, found] = *fitting.begin();
  note_other_name(found.first, name, text, files);
  return found.second;
}

}  // namespace gguf

std::shared_ptr<const Vision> open_mmproj(const std::filesystem::path& path, const Config& text,
                                          ModelFiles& files) {
  const gguf::Contents contents = gguf::read_contents(path, files);
  auto vision = gguf::read_vision(contents, text);
  gguf::note_other_name(path, gguf::read_name(contents), text, files);
  return vision;
}

}  // namespace weir::checkpoint
