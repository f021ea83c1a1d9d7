// The network that drafts, from its files to a drafter.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "checkpoint/drafter.h"
#include "engine/allotment.h"
#include "engine/speculation/drafter.h"
#include "model/footprint.h"
#include "model/head_slice.h"

namespace weir::engine {

struct DraftNetwork {
  using SmallModel = std::shared_ptr<const checkpoint::Checkpoint>;

  bool is_model() const { return std::holds_alternative<SmallModel>(source); }

  std::variant<checkpoint::DraftHead, SmallModel> source;
  model::SliceShape slice;
  std::vector<Token> special_tokens;
};

/// Of the network alone, with its slice of a head. That is what a pass reads, and not the whole.
model::Footprint measure_footprint(const DraftNetwork& network,
                                   const checkpoint::Checkpoint& target, const ops::Device& device,
                                   model::Precision precision);

/// `share` is for a whole model, which has its own pages, slots and cache.
std::unique_ptr<NetworkDrafter> make_drafter(const DraftNetwork& network,
                                             const Allotment::Share& share,
                                             const checkpoint::Checkpoint& checkpoint,
                                             model::Decoder& target, model::Precision precision,
                                             const Observer& observer = {});

}  // namespace weir::engine
