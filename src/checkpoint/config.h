#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/family.h"
#include "weir/token.h"

namespace weir::checkpoint {

enum class Mixer { attention, delta };
enum class Ffn { dense, experts };

/// Which mixer and which FFN a layer has. The Config has the sizes of each kind.
struct LayerConfig {
  Mixer mixer = Mixer::attention;
  Ffn ffn = Ffn::dense;
};

/// Of sparse attention, as ops::IndexerShape describes it.
struct IndexerConfig {
  int heads = 0;  ///< 0 if attention sees every key.
  int head_size = 0;
  int ratio = 0;   ///< Tokens in a block.
  int budget = 0;  ///< Tokens in the blocks that a query sees.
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
  float rope_scale = 1;   ///< YaRN's factor of the cosines and sines,
  float yarn_factor = 1;  ///< and how far it has stretched the frequencies.
  bool biased = false;    ///< `q_proj`, `k_proj` and `v_proj` have biases.
  IndexerConfig indexer;
};

struct DeltaConfig {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  /// Value head j reads key head j % key_heads, as in a GGUF, not j / (value_heads / key_heads).
  bool tiled_heads = false;
  bool sigmoid_gate = false;  ///< In place of SiLU.
};

/// Hyper-connections, as ops/streams.h describes them.
struct ResidualConfig {
  int streams = 1;  ///< With one, a sublayer has a plain norm before it.
  int rank = 0;
};

/// A table of embeddings for hashed n-grams, whose rows are added before one layer.
struct NgramConfig {
  struct Head {
    int rows = 1;
    int first_row = 0;
  };

  int layer = 0;
  int rows = 0;
  int row_width = 0;
  int taps = 0;
  Token boundary = 0;  ///< No n-gram reaches back past this token.
  /// For a token and those before it, as far as the longest n-gram goes.
  std::vector<std::uint64_t> multipliers;
  std::vector<Head> heads;  ///< Equally many for each length of n-gram, from 2 up.

  /// From a file's integers, which `check` judges.
  void set_heads(std::span<const std::uint64_t> sizes, std::span<const std::uint64_t> offsets);

  int longest() const { return static_cast<int>(multipliers.size()); }
  int width() const { return static_cast<int>(heads.size()) * row_width; }
};

struct ExpertsConfig {
  int count = 0;  ///< 0 in a dense model.
  int active = 0;
  int width = 0;
  int shared_width = 0;     ///< 0 if there is no shared expert.
  bool renormalise = true;  ///< The kept experts' probabilities are scaled to sum to 1.
};

enum class Purpose {
  text,
  embedding,  ///< It has no head.
  ranking,    ///< Its head is a readout: of relevance, or of "yes" and then "no".
};

/// How one vector is made of what the head would read at each token.
struct Pooling {
  enum class Kind { last, mean } kind = Kind::last;
  bool normalises = true;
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
  int readout = 0;     ///< If positive, the head is "readout", with a row for each answer.
  bool causal = true;  ///< Otherwise each token attends to the whole prompt.
  std::string name;    ///< A GGUF's `general.name`, which its companion files repeat. May be empty.
  ResidualConfig residual;
  std::vector<NgramConfig> ngrams;
  Purpose purpose = Purpose::text;
  std::optional<Pooling> pooling;  ///< If its files name one.

  int residual_width() const { return residual.streams * hidden; }
};

/// Bounds far above any real model's. A reader holds each field to them, and within them no size
/// overflows.
inline constexpr int max_layers = 1024;
inline constexpr int max_heads = 1024;
inline constexpr int max_head_size = 4096;
inline constexpr int max_experts = 4096;
inline constexpr int max_width = 1 << 22;
inline constexpr int max_context = 1 << 30;
inline constexpr int max_streams = 16;
inline constexpr int max_ngram = 16;  ///< Also of its convolution's taps.
inline constexpr int max_table_rows = 0x7FFF0000;

/// Throws unless the fields agree with each other.
void check(const Config& config);

/// Attention in every `interval`th layer, and the delta rule in the others.
std::vector<LayerConfig> hybrid_layers(int count, int interval);

/// Makes the FFN of every layer a mixture of these experts, if there are any.
void use_experts(Config& config, const ExpertsConfig& experts);

/// Where value head `slot` of the tiled order stands in transformers' order.
int grouped_head(const DeltaConfig& delta, int slot);

int count_layers(const Config& config, Mixer mixer);

}  // namespace weir::checkpoint
