#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weir/model.h"
#include "weir/options.h"

namespace weir {

/// One matrix, as the device holds it.
struct WeightInfo {
  std::string name;
  int rows = 0;
  int columns = 0;
  std::string stored_type;  ///< In the checkpoint: "bf16", "Q4_K".
  std::string type;         ///< On the device: "q4", "bf16".
  std::string kernel;       ///< "avx2/int8".
  std::uint64_t bytes = 0;
  bool tuned = false;  ///< Whether that kernel runs at the hardware's speed.
};

/// How an engine runs a model. All of it is decided before any memory is taken.
struct EngineInfo {
  /// With every choice made. Nothing is zero or `automatic`, except `quant` where a quantised
  /// file's weights are kept as they are.
  EngineOptions options;
  std::vector<WeightInfo> weights;
  std::uint64_t weight_bytes = 0;
  double bits_per_weight = 0;  ///< Over all matrices, with their scales, and the embedding once.
  std::uint64_t active_weight_bytes = 0;  ///< What a decode step reads: all but the idle experts.
  std::uint64_t state_bytes = 0;          ///< One sequence's recurrent state.
  std::uint64_t kv_bytes_per_token = 0;   ///< One position of one sequence.
  std::uint64_t kv_bytes = 0;             ///< For all sequences. A CPU takes it as they grow.
  std::uint64_t activation_bytes = 0;
  /// Of host memory, for requests' bodies, images and replies. A server keeps within it.
  std::uint64_t request_bytes = 0;
  /// If positive, the device holds only so many of each layer's experts, and `weight_bytes` counts
  /// those.
  int resident_experts = 0;
  std::uint64_t available_bytes = 0;  ///< The free memory that the plan was made for.
  /// The least that would give this plan: with one whole context, and no cache beside it.
  std::uint64_t needed_bytes = 0;
  std::uint64_t operations_per_token = 0;  ///< In the matrix products of one prompt token.
  /// A sentence for each thing that is slower, shorter or coarser than might be expected.
  std::vector<std::string> notices;
  /// Why `DeviceKind::automatic` took its device, by what it found of a GPU: "found", "no-driver",
  /// "hidden", "no-kernels" or "unusable". Empty if a device was named.
  std::string gpu;

  // The vision encoder, if there is one.
  std::vector<WeightInfo> vision_weights;
  std::uint64_t vision_bytes = 0;
  std::uint64_t vision_activation_bytes = 0;

  /// Those that may draft, of "mtp", "dflash", "model" and "lookup".
  std::vector<std::string> drafters;
  /// Why `Draft::automatic` goes without an MTP head: "absent" or "unused". Otherwise empty.
  std::string without_mtp;
  std::uint64_t draft_bytes = 0;  ///< Their weights, with their slice of the head.
};

/// What an Engine would do, without loading anything. Throws if the model cannot fit.
EngineInfo plan(const Model& model, const EngineOptions& options = {});

/// Downloads what an Engine would: the weights, and a drafter's. Throws first if they cannot fit.
void download(const Model& model, const EngineOptions& options, const Observer& observer = {});

/// One line of `key=value` fields, for people and scripts. Fields may be added, but never change:
///
///   ready device=cpu isa=avx2 weights=q4:151,q8:36 threads=2 context=262144 tuned=187/187
///   draft=mtp,lookup gpu=no-driver
std::string ready_line(const EngineInfo& info);

}  // namespace weir
