// Drafters that are no whole model: they read the target's activations, and borrow its embedding
// and its head.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/stored.h"
#include "checkpoint/tensors.h"

namespace weir::checkpoint {

struct DflashConfig {
  struct Layer {
    int window = 0;  ///< 0 sees the whole context.
    bool causal = false;
  };

  std::vector<Layer> layers;
  std::vector<int> target_layers;  ///< It reads the target's residual stream after each of these.
  int target_depth = 0;            ///< The layers of the model that it was trained on; 0 if unsaid.
  int block = 0;                   ///< Rows in a pass: the newest token, and one for each draft.
  Token mask = 0;

  // All 0 before DFlash2.
  int conv_taps = 0;
  int conv_group = 0;
  int selector_rank = 0;
  int selector_top_k = 0;
};

inline constexpr int max_block = 64;
inline constexpr int max_conv_taps = 8;

struct DraftHead {
  /// Of its own layers. The vocabulary and the width are those of the model that it was made for.
  Config config;
  std::optional<DflashConfig> dflash;  ///< Otherwise it is an MTP head.
  std::map<std::string, Source> tensors;
  Config made_for;  ///< Of an MTP head: its whole model.

  /// What every tensor's name begins with.
  const char* prefix() const { return dflash ? "dflash." : "mtp."; }

  // As a Checkpoint's.
  Source matrix(const std::string& name) const { return tensors.at(name); }
  std::vector<float> vector(const std::string& name) const;
};

using TensorVisitor = std::function<void(const TensorSpec&)>;
using TensorFinder = std::function<Source(const TensorSpec&)>;

/// The tensors of a model's MTP head. They count as the layer after its last.
void for_each_mtp_tensor(const Config& target, const TensorVisitor& visit);
void for_each_tensor(const DraftHead& drafter, const TensorVisitor& visit);
inline void for_each_tensor(const Checkpoint& checkpoint, const TensorVisitor& visit) {
  for_each_tensor(checkpoint.config(), visit);
}

/// `find` is called for each tensor, and throws if the files do not have it.
DraftHead make_mtp(const Config& target, const TensorFinder& find);
DraftHead make_dflash(Config config, DflashConfig dflash, const TensorFinder& find);

/// The head of a checkpoint whose config says that it has one. Throws if it cannot be read.
DraftHead mtp_of(const Checkpoint& checkpoint);

/// Opens a DFlash drafter, or an MTP head in a GGUF of its own. Nothing if the path is neither.
std::optional<DraftHead> open_drafter(const std::filesystem::path& path, ModelFiles& files);

/// Both throw, naming the difference, unless the drafter was made for a model of this shape.
void check_same_shape(const Config& made_for, const Config& target);
void check_match(const DraftHead& drafter, const Config& target);

}  // namespace weir::checkpoint
