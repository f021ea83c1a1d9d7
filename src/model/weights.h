#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "checkpoint/drafter.h"
#include "model/precision.h"
#include "ops/device.h"
#include "weir/observer.h"
#include "weir/options.h"

namespace weir::model {

struct LayerWeights {
  std::string prefix;  ///< Under which its mixer finds its own.
  ops::Connection to_mixer;
  ops::Connection to_ffn;
  std::variant<ops::FeedForward, ops::Experts> mlp;
};

/// A checkpoint's weights on a device, under the checkpoint's own names.
struct Weights {
  /// Rows are read from the checkpoint as tokens need them. That is exact even when a tied head is
  /// rounded, and takes no memory.
  Source embed_tokens;
  std::unordered_map<int, Source> tables;  ///< Of n-grams, likewise, by layer.
  std::vector<LayerWeights> layers;
  ops::Norm norm;                        ///< Before the head. With several streams there is none,
  ops::Connection to_head;               ///< and this joins them.
  const ops::Matrix* lm_head = nullptr;  ///< An embedder has none.

  /// Any of them, by its whole name.
  const ops::Matrix* matrix(const std::string& name) const { return matrix_names.at(name); }
  const float* vector(const std::string& name) const { return vector_names.at(name); }

  // What the pointers above point to.
  std::vector<std::unique_ptr<ops::Matrix>> matrices;
  std::vector<ops::Array<float>> vectors;
  std::vector<std::vector<ops::FeedForward>> experts;
  std::vector<std::unique_ptr<ops::ExpertCache>> expert_caches;
  std::unordered_map<std::string, const ops::Matrix*> matrix_names;
  std::unordered_map<std::string, const float*> vector_names;
};

Weights load_weights(const checkpoint::Checkpoint& checkpoint, ops::Device& device,
                     Precision precision, const Observer& observer);

/// A drafter has no embedding and no head.
Weights load_weights(const checkpoint::DraftHead& drafter, ops::Device& device, Precision precision,
                     const Observer& observer);

}  // namespace weir::model
