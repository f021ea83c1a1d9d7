// A checkpoint's vision encoder, whatever file it came from.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/stored.h"

namespace weir::checkpoint {

constexpr int patch_side = 16;  ///< In pixels.
constexpr int merge_side = 2;   ///< In patches: a square of them becomes one token.
constexpr int patch_frames = 2;
constexpr int patch_values = 3 * patch_side * patch_side;
constexpr int merged_patches = merge_side * merge_side;

/// The most pixels that a vision encoder reads of one image.
constexpr int max_vision_pixels = 1 << 24;

/// The defaults are those of every published model.
struct VisionConfig {
  int depth = 0;
  int width = 0;
  int heads = 0;
  int ffn_width = 0;
  int output_width = 0;
  int table_side = 48;  ///< Of the square of learned positions.
  float epsilon = 1e-6F;
  float rope_theta = 10000;

  // How an image is prepared. A sample becomes (sample / 255 - mean) / deviation.
  int min_pixels = 1 << 16;
  int max_pixels = max_vision_pixels;
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};

  /// After the ith of these blocks, a merger of its own makes rows that are added after the text
  /// model's layer i.
  std::vector<int> deepstack;
};

/// A part of the vision encoder that has weights. "patch_embed.proj" is [width, (channel, y, x)]: a
/// still image fills both frames of a patch, so the kernel's two halves are added.
struct ModuleSpec {
  enum class Kind { linear, norm, table };

  std::string name;  ///< transformers' own, less the prefix: "blocks.0.attn.qkv".
  Kind kind;
  int rows;  ///< 1 for a norm.
  int columns;

  /// A table has no bias.
  int bias_size() const { return kind == Kind::linear ? rows : kind == Kind::norm ? columns : 0; }
};

/// Visits the modules in the order of their use.
void for_each_module(const VisionConfig& config,
                     const std::function<void(const ModuleSpec&)>& visit);

struct Module {
  Source weights;
  Source bias;  ///< One row, or null.
  /// Of "patch_embed.proj", where its file has them: [width, (channel, frame, y, x)].
  Source frames;
};

/// "patch_embed.proj", from its two frames.
Module patch_module(const Source& frames, Source bias);

/// Making one checks the config, and that every module is there in the right shape. It reads none.
class Vision {
 public:
  /// `text` is the model that the vision encoder feeds. `find` throws if the files lack a module.
  Vision(const VisionConfig& config, const Config& text,
         const std::function<Module(const ModuleSpec&)>& find);

  const VisionConfig& config() const { return config_; }
  const Module& operator[](const std::string& name) const { return modules_.at(name); }

  /// Tells vision encoders apart, by the config and every weight.
  std::uint64_t digest() const;

 private:
  VisionConfig config_;
  std::vector<int> text_axes_;  ///< They place its rows in the text model, so the digest has them.
  std::map<std::string, Module> modules_;
};

/// Calls `open`, which may give null. Its failure becomes the fault, to be told to whoever sends an
/// image: the text model is sound without a vision encoder.
FoundVision try_vision(const std::function<std::shared_ptr<const Vision>()>& open);

/// The checkpoint with this in place of any vision encoder of its own.
std::unique_ptr<Checkpoint> with_vision(std::unique_ptr<Checkpoint> checkpoint,
                                        FoundVision encoder);

/// The vision encoder in an `mmproj` GGUF file. Throws unless it fits the text model.
std::shared_ptr<const Vision> open_mmproj(const std::filesystem::path& path, const Config& text,
                                          ModelFiles& files);

}  // namespace weir::checkpoint
