#pragma once

#include <string>
#include <vector>

#include "checkpoint/family.h"

namespace weir::checkpoint {

enum class Mixer { attention, delta };
enum class Ffn { dense, experts };

/// Which mixer and which FFN a layer has. The Config has the sizes of each kind.
struct LayerConfig {
  Mixer mixer = Mixer::attention;
  Ffn ffn = Ffn::dense;
};

struct AttentionConfig {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;    ///< `q_proj` gives [query | gate] for each head.
  bool qk_norm = false;  ///< There are `q_norm` and `k_norm`.
  /// Radians per position, with any scaling applied. Of n, the ith turns dimensions (i, i + n).
  std::vector<float> rope_frequencies;
  /// What each frequency turns with in an image: 0 time, 1 the row, 2 the column. Empty is all 0.
  std::vector<int> rope_axes;
};

struct DeltaConfig {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  /// Value head j reads key head j % key_heads, as in a GGUF, not j / (value_heads / key_heads).
  bool tiled_heads = false;
};

struct ExpertsConfig {
  int count = 0;  ///< 0 in a dense model.
  int active = 0;
  int width = 0;
  int shared_width = 0;     ///< 0 if there is no shared expert.
  bool renormalise = true;  ///< The kept experts' probabilities are scaled to sum to 1.
};

/// The shape of a text model, whatever file it came from. Every field has been checked.
struct Config {
  Family family = Family::qwen3_5;
  int vocabulary = 0;  ///< Rows of the embedding; the last few may have no token.
  int hidden = 0;
  int ffn_width = 0;  ///< Of a dense FFN.
  int context = 0;
  float epsilon = 0;
  bool tied_head = false;
  std::vector<LayerConfig> layers;
  AttentionConfig attention;
  DeltaConfig delta;
  ExpertsConfig experts;
  bool mtp = false;    ///< There is a multi-token prediction head.
  int readout = 0;     ///< If positive, the head is "readout", with a row for each answer code.
  bool causal = true;  ///< Otherwise each token attends to the whole prompt.
  std::string name;    ///< A GGUF's `general.name`, which its companion files repeat. May be empty.
};

/// Bounds far above any real model's. A reader holds each field to them, and within them no size
/// overflows.
inline constexpr int max_layers = 1024;
inline constexpr int max_heads = 1024;
inline constexpr int max_head_size = 4096;
inline constexpr int max_experts = 4096;
inline constexpr int max_width = 1 << 22;
inline constexpr int max_context = 1 << 30;

/// Throws unless the fields agree with each other.
void check(const Config& config);

/// The frequencies that turn `dimensions` of a head, rounded as transformers rounds them in f32.
std::vector<float> rope_frequencies(double theta, int dimensions);

/// Attention in every `interval`th layer, and the delta rule in the others.
std::vector<LayerConfig> hybrid_layers(int count, int interval);

/// Makes the FFN of every layer a mixture of these experts, if there are any.
void use_experts(Config& config, const ExpertsConfig& experts);

int count_layers(const Config& config, Mixer mixer);

}  // namespace weir::checkpoint
