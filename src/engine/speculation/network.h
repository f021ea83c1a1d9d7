// The network that drafts, from its files to a drafter.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "checkpoint/drafter.h"
#include "engine/settings.h"
#include "engine/speculation/drafter.h"
#include "model/footprint.h"
#include "model/head_slice.h"

namespace weir::engine {

struct Network {
  using SmallModel = std::shared_ptr<const checkpoint::Checkpoint>;

  std::variant<checkpoint::Drafter, SmallModel> source;
  model::SliceShape slice;
  std::vector<Token> special_tokens;
};

/// The footprint of a target and its network together: the plan is made for that. The list of
/// weights and what a plain step reads stay the target's own.
model::Footprint with_network(model::Footprint target, const checkpoint::Checkpoint& checkpoint,
                              const Network& network, const ops::Device& device,
                              model::Precision precision);

/// What a small model works within. It has its own pages, slots and cache.
struct Lodging {
  Settings settings;
  model::Capacity capacity;
};

/// Fits the settings that were planned for both to the target alone, and gives it the capacity for
/// those: with room for a guest, or less what a small model takes.
Lodging lodge(Settings& settings, model::Capacity& capacity,
              const checkpoint::Checkpoint& checkpoint, const Network& network,
              const ops::Device& device, model::Precision precision);

std::unique_ptr<NetworkDrafter> make_drafter(const Network& network, Lodging lodging,
                                             const checkpoint::Checkpoint& checkpoint,
                                             model::Decoder& target, model::Precision precision,
                                             const Observer& observer = {});

}  // namespace weir::engine
