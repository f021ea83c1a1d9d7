#include "checkpoint/gguf/vision_encoder.h"

#include <algorithm>
#include <set>

#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "checkpoint/gguf/companions.h"
#include "checkpoint/gguf/metadata.h"
#include "weights/computed_source.h"

namespace weir::checkpoint {
namespace gguf {
namespace {

namespace fs = std::filesystem;

// Our names and GGUF's. Those of a block come after "blocks.N." and "v.blk.N.".
constexpr std::pair<std::string_view, std::string_view> names[] = {
    {"patch_embed.proj", "v.patch_embd"},
    {"pos_embed", "v.position_embd"},
    {"norm1", "ln1"},
    {"attn.qkv", "attn_qkv"},
    {"attn.proj", "attn_out"},
    {"norm2", "ln2"},
    {"mlp.linear_fc1", "ffn_up"},
    {"mlp.linear_fc2", "ffn_down"},
    {"merger.norm", "v.post_ln"},
    {"merger.linear_fc1", "mm.0"},
    {"merger.linear_fc2", "mm.2"},
};

std::string gguf_name(std::string_view name) {
  constexpr std::string_view blocks = "blocks.";
  std::string block;
  if (name.starts_with(blocks)) {
    const std::size_t end = name.find('.', blocks.size()) + 1;
    block = concat("v.blk.", name.substr(blocks.size(), end - blocks.size()));
    name.remove_prefix(end);
  }
  return concat(block,
                std::ranges::find(names, name, [](auto pair) { return pair.first; })->second);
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
      size("spatial_merge_size", max_width) != merge_side ||
      std::ranges::count(field("is_deepstack_layers").integers(0, 1), 1) > 0) {
    unsupported("vision encoders with deepstack layers, or patches other than Qwen3.5's");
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
  return config;
}

Module find_module(const Contents& contents, const ModuleSpec& spec) {
  const std::string name = gguf_name(spec.name);
  const auto open = [&](const char* suffix, const Shape& shape, int rows, int columns) {
    return contents.at(name + suffix, shape).matrix(name + suffix, 0, rows, columns);
  };
  const auto matrix = [&](const char* suffix, const Shape& shape) {
    return open(suffix, shape, spec.rows, spec.columns);
  };
  const int biases = spec.bias_size();
  const Source bias = biases > 0 ? open(".bias", {biases}, 1, biases) : nullptr;
  if (spec.name != "patch_embed.proj") return {matrix(".weight", {spec.rows, spec.columns}), bias};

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

std::shared_ptr<const Vision> read_vision(const Contents& contents, const Config& text) {
  return std::make_shared<const Vision>(read_shape(contents), text, [&](const ModuleSpec& spec) {
    return find_module(contents, spec);
  });
}

/// In the order of their names, which puts BF16 before F16 and Q8_0.
std::set<fs::path> list_mmproj(const fs::path& model, const ModelFiles& files) {
  for (const fs::path& folder : companion_folders(model)) {
    std::set<fs::path> paths = files.list(folder);
    std::erase_if(paths, [](const fs::path& path) { return !is_mmproj(path.native()); });
    if (!paths.empty()) return paths;
  }
  return {};
}

}  // namespace

FoundVision find_vision(const fs::path& model, const Config& text, ModelFiles& files) {
  if (!traits(text.family).vision) return {};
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
