#include "engine/speculation/draft_network.h"

#include "engine/speculation/draft_heads.h"
#include "engine/speculation/small_model.h"

namespace weir::engine {
namespace {

const checkpoint::Checkpoint* small_model(const DraftNetwork& network) {
  const auto* model = std::get_if<DraftNetwork::SmallModel>(&network.source);
  return model ? model->get() : nullptr;
}

/// A drafter is rounded as its target is, and lies wholly on the device.
model::Precision own_precision(model::Precision precision) {
  return {precision.quant, precision.kv};
}

}  // namespace

model::Footprint measure_footprint(const DraftNetwork& network,
                                   const checkpoint::Checkpoint& target, const ops::Device& device,
                                   model::Precision precision) {
  const checkpoint::Checkpoint* small = small_model(network);
  const checkpoint::Checkpoint& head_owner = small ? *small : target;
  model::Footprint footprint =
      small ? model::measure_footprint(*small, device, own_precision(precision))
            : model::measure_footprint(std::get<checkpoint::DraftHead>(network.source), device,
                                       own_precision(precision));
  const checkpoint::Config& config = head_owner.config();
  const auto head = head_owner.matrix(checkpoint::head_name(config));
  const std::uint64_t whole =
      device
          .place(*head,
                 model::weight_format({.role = checkpoint::Role::head}, *head, precision.quant))
          .bytes;
  const std::uint64_t slice =
      model::HeadSlice::bytes(head_owner, device, precision.quant, network.slice);
  footprint.weight_bytes += slice;
  footprint.log_bytes = 0;  // Drafts are never folded into a drafter.
  footprint.active_weight_bytes += (slice > 0 ? slice : whole) - (small ? whole : 0);
  return footprint;
}

std::unique_ptr<NetworkDrafter> make_drafter(const DraftNetwork& network,
                                             const Allotment::Share& share,
                                             const checkpoint::Checkpoint& checkpoint,
                                             model::Decoder& target, model::Precision precision,
                                             const Observer& observer) {
  ops::Device& device = target.device();
  const auto reads = [](const model::Footprint& footprint) {
    return static_cast<double>(footprint.active_weight_bytes);
  };
  const double weight = reads(measure_footprint(network, checkpoint, device, precision)) /
                        reads(model::measure_footprint(checkpoint, device, precision));
  const auto slice = [&](const checkpoint::Checkpoint& owner, model::Decoder& decoder) {
    return model::HeadSlice(owner, decoder, precision.quant, network.slice, network.special_tokens);
  };
  if (const checkpoint::Checkpoint* small = small_model(network)) {
    auto decoder = std::make_unique<model::Decoder>(*small, device, own_precision(precision),
                                                    share.capacity, observer);
    model::HeadSlice head = slice(*small, *decoder);
    return std::make_unique<SmallModelDrafter>(std::move(decoder), share.settings, std::move(head),
                                               weight);
  }
  const auto& head = std::get<checkpoint::DraftHead>(network.source);
  if (head.dflash) {
    return std::make_unique<DflashDrafter>(head, target, own_precision(precision),
                                           slice(checkpoint, target), weight, observer);
  }
  return std::make_unique<MtpDrafter>(head, target, own_precision(precision),
                                      slice(checkpoint, target), weight, observer);
}

}  // namespace weir::engine
