// The one table of the tensors that a config calls for.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "checkpoint/config.h"

namespace weir::checkpoint {

enum class Role {
  // Matrices.
  embedding,  ///< Also the head, if that is tied.
  head,
  projection,  ///< Of a mixer, a dense FFN or a shared expert: every token reads it.
  expert,      ///< Of a routed expert.
  gate,   ///< A few rows that steer: the routers, the indexers, and the delta rule's `a` and `b`.
  table,  ///< Of n-grams. It stays in its file.
  // Vectors.
  norm,
  delta_norm,  ///< The one norm of a hybrid model that is not zero-centred.
  convolution,
  decay,
  time_bias,
  base_kernel,  ///< Of a DFlash2 convolution: [2 sides, taps, width].
  bias,
  injection,  ///< Of a hyper-connection: a row for each stream.
};

struct TensorSpec {
  std::string name;  ///< As Checkpoint takes it.
  Role role;
  int rows;  ///< 1 for a vector.
  int columns;
  int layer = -1;       ///< -1 outside the layers.
  int expert = -1;      ///< -1 unless the role is `expert`.
  bool in_ffn = false;  ///< Of a layer's dense FFN or its mixture of experts.
  int run = 0;          ///< Of a convolution or an injection: the length of its rows in a file.

  bool is_matrix() const { return role < Role::norm; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(rows) * columns; }
};

/// Visits the embedding, the layers in order, the last connection, and the head unless it is tied.
void for_each_tensor(const Config& config, const std::function<void(const TensorSpec&)>& visit);

/// The name of the matrix that gives the logits. An embedder has none, and it is empty.
const char* head_name(const Config& config);

}  // namespace weir::checkpoint
