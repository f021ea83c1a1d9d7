#include "checkpoint/vision.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "weights/computed_source.h"

namespace weir::checkpoint {
namespace {

void check(const VisionConfig& config, const Config& text) {
  if (!traits(text.family).vision) unsupported("images in this architecture");
  if (config.output_width != text.hidden) {
    fail(ErrorKind::bad_model, "the vision encoder is for a model of width ", config.output_width,
         ", not ", text.hidden, "; take both from one model");
  }
  // RoPE gives a quarter of a head to each half of the row's and the column's pairs.
  if (config.width % (4 * config.heads) != 0 || config.width / config.heads > max_head_size) {
    unsupported("a vision encoder of width ", config.width, " with ", config.heads, " heads");
  }
  const std::vector<int>& deep = config.deepstack;
  if (deep.size() > text.layers.size() ||
      std::ranges::adjacent_find(deep, std::greater_equal()) != deep.end() ||
      (!deep.empty() && (deep.back() >= config.depth || text.residual.streams > 1))) {
    unsupported("this vision encoder's deepstack layers");
  }
  const bool normalises =
      std::ranges::all_of(config.mean, [](float mean) { return std::isfinite(mean); }) &&
      std::ranges::all_of(config.deviation, [](float size) { return std::isnormal(size); });
  if (!normalises || !(config.epsilon > 0 && config.epsilon < 1) ||
      !(config.rope_theta >= 1 && config.rope_theta < 1e29F)) {
    damaged("the vision encoder's mean, deviation, epsilon or RoPE base is out of range");
  }
}

class WithVision final : public ChangedCheckpoint {
 public:
  WithVision(std::unique_ptr<Checkpoint> inner, FoundVision encoder)
      : ChangedCheckpoint(std::move(inner)), encoder_(std::move(encoder)) {}

  FoundVision vision_encoder() const override { return encoder_; }

 private:
  FoundVision encoder_;
};

}  // namespace

void for_each_module(const VisionConfig& config,
                     const std::function<void(const ModuleSpec&)>& visit) {
  using enum ModuleSpec::Kind;
  const int width = config.width;
  visit({"patch_embed.proj", linear, width, patch_values});
  visit({"pos_embed", table, config.table_side * config.table_side, width});
  for (int block = 0; block < config.depth; ++block) {
    const std::string at = concat("blocks.", block, '.');
    visit({at + "norm1", norm, 1, width});
    visit({at + "attn.qkv", linear, 3 * width, width});
    visit({at + "attn.proj", linear, width, width});
    visit({at + "norm2", norm, 1, width});
    visit({at + "mlp.linear_fc1", linear, config.ffn_width, width});
    visit({at + "mlp.linear_fc2", linear, width, config.ffn_width});
  }
  const int merged = merged_patches * width;
  const auto merger = [&](const std::string& at, int normed) {
    visit({at + "norm", norm, 1, normed});
    visit({at + "linear_fc1", linear, merged, merged});
    visit({at + "linear_fc2", linear, config.output_width, merged});
  };
  for (std::size_t i = 0; i < config.deepstack.size(); ++i) {
    merger(concat("deepstack_merger_list.", i, '.'), merged);
  }
  merger("merger.", width);
}

Vision::Vision(const VisionConfig& config, const Config& text,
               const std::function<Module(const ModuleSpec&)>& find)
    : config_(config), text_axes_(text.attention.rope_axes) {
  check(config, text);
  for_each_module(config, [&](const ModuleSpec& spec) { modules_[spec.name] = find(spec); });
}

std::uint64_t Vision::digest() const {
  Hash digest = {static_cast<std::uint64_t>(config_.heads)};
  const auto add = [&](const auto& values) {
    digest = hash(digest, std::as_bytes(std::span(values)));
  };
  add(std::array{config_.epsilon, config_.rope_theta});
  add(config_.mean);
  add(config_.deviation);
  add(text_axes_);
  if (!config_.deepstack.empty()) add(config_.deepstack);
  for (const auto& [name, module] : modules_) {
    for_each_band(*module.weights, [&](int, std::span<const float> values) {
      add(values);
      return true;
    });
    if (module.bias) add(read_all(*module.bias));
  }
  return digest[0];
}

Module patch_module(const Source& frames, Source bias) {
  const auto add_frames = [frames](int row, std::span<float> out) {
    constexpr int plane = patch_side * patch_side;
    std::vector<float> values(patch_frames * out.size());
    frames->read(row, values);
    for (std::size_t i = 0; i < out.size(); ++i) {
      const std::size_t first = i / plane * patch_frames * plane + i % plane;
      out[i] = values[first] + values[first + plane];
    }
  };
  return {
      std::make_shared<ComputedSource>(frames->rows(), patch_values, FloatType::f32, add_frames),
      std::move(bias), frames};
}

FoundVision try_vision(const std::function<std::shared_ptr<const Vision>()>& open) {
  try {
    return {.vision = open()};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::bad_model) throw;
    return {.fault = error.what()};
  }
}

std::unique_ptr<Checkpoint> with_vision(std::unique_ptr<Checkpoint> checkpoint,
                                        FoundVision encoder) {
  return std::make_unique<WithVision>(std::move(checkpoint), std::move(encoder));
}

}  // namespace weir::checkpoint
