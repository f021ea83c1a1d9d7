#pragma once

#include <cstdint>
#include <vector>

#include "checkpoint/drafter.h"
#include "model/precision.h"
#include "ops/device.h"
#include "weir/plan.h"

namespace weir::model {

/// What a model would take on a device. Working it out allocates nothing there.
struct Footprint {
  /// One layer's dense FFN, on the device and as Device::host would pack it.
  struct Movable {
    std::uint64_t bytes = 0;
    std::uint64_t host_bytes = 0;
  };

  std::vector<WeightInfo> weights;
  std::vector<Movable> movable;  ///< For each layer, if all are dense and there is a host.
  /// What compact forms would save, by `compact_rank`. Empty if there are none.
  std::vector<std::uint64_t> widening;
  /// Of its routed experts: how many a layer has, and how many a token uses,
  int experts = 0;
  int active_experts = 0;
  std::uint64_t routed_bytes = 0;     ///< what they all take,
  std::uint64_t cell_bytes = 0;       ///< and room for one in every layer.
  std::uint64_t host_cell_bytes = 0;  ///< The same, as Device::host would pack them.
  std::uint64_t expert_bytes = 0;     ///< The largest.
  std::uint64_t read_bytes = 0;       ///< What the system holds of those on their way from disk.
  std::uint64_t weight_bytes = 0;
  std::uint64_t active_weight_bytes = 0;   ///< Those that one token reads.
  std::uint64_t operations_per_token = 0;  ///< In the layers' products.
  std::uint64_t slot_bytes = 0;
  std::uint64_t page_bytes = 0;
  std::uint64_t row_bytes = 0;     ///< Activations, for each token of a step.
  std::uint64_t log_bytes = 0;     ///< What is kept of each row that verifies a draft.
  std::uint64_t output_bytes = 0;  ///< Logits and the sampler's room, for each row of the head.
  double bits_per_weight = 0;      ///< An embedding that stays in its file counts as it is there.
  int quantised_weights = 0;       ///< Matrices that the checkpoint holds quantised,
  int converted_weights = 0;       ///< those of them that become another type,
  int widened_weights = 0;         ///< and those that grow when they are kept as they are.

  /// `weight_bytes`, with room for only so many of each layer's experts.
  std::uint64_t with_resident(int count) const {
    return weight_bytes - routed_bytes + count * cell_bytes;
  }
};

Footprint measure_footprint(const checkpoint::Checkpoint& checkpoint, const ops::Device& device,
                            Precision precision);

/// Its slot and page are the room that it needs in the target's.
Footprint measure_footprint(const checkpoint::DraftHead& drafter, const ops::Device& device,
                            Precision precision);

}  // namespace weir::model
