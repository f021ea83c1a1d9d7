#include "engine/speculation/network.h"

#include "engine/memory_plan.h"
#include "engine/speculation/guests.h"
#include "engine/speculation/small_model.h"

namespace weir::engine {
namespace {

const checkpoint::Checkpoint* small_model(const Network& network) {
  const auto* model = std::get_if<Network::SmallModel>(&network.source);
  return model ? model->get() : nullptr;
}

/// A drafter is rounded as its target is, and lies wholly on the device.
model::Precision own_precision(model::Precision precision) {
  return {precision.quant, precision.kv};
}

/// Of the network alone. What a pass reads has the slice in place of the head.
model::Footprint measure(const Network& network, const checkpoint::Checkpoint& target,
                         const ops::Device& device, model::Precision precision) {
  const checkpoint::Checkpoint* small = small_model(network);
  const checkpoint::Checkpoint& head_owner = small ? *small : target;
  model::Footprint footprint =
      small ? model::measure_footprint(*small, device, own_precision(precision))
            : model::measure_footprint(std::get<checkpoint::Drafter>(network.source), device,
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
  footprint.active_weight_bytes += (slice > 0 ? slice : whole) - (small ? whole : 0);
  return footprint;
}

}  // namespace

model::Footprint with_network(model::Footprint target, const checkpoint::Checkpoint& checkpoint,
                              const Network& network, const ops::Device& device,
                              model::Precision precision) {
  const model::Footprint own = measure(network, checkpoint, device, precision);
  target.draft_bytes = own.weight_bytes;
  target.slot_bytes += own.slot_bytes;
  target.page_bytes += own.page_bytes;
  target.row_bytes += own.row_bytes;
  target.output_bytes += own.output_bytes;
  return target;
}

Lodging lodge(Settings& settings, model::Capacity& capacity,
              const checkpoint::Checkpoint& checkpoint, const Network& network,
              const ops::Device& device, model::Precision precision) {
  const model::Footprint own = measure(network, checkpoint, device, precision);
  const model::SequenceLayout target(checkpoint.config(), precision, device);
  const std::uint64_t page_bytes = target.page_bytes + own.page_bytes;
  const std::uint64_t slot_bytes = target.slot_bytes + own.slot_bytes;
  if (!small_model(network)) {
    capacity = capacity_for(settings, page_bytes, slot_bytes);
    capacity.guest_page_bytes = own.page_bytes;
    capacity.guest_slot_bytes = own.slot_bytes;
    return {};
  }

  // Each has its streams' slots, and the same number of pages from the rest.
  const auto share = [&](std::uint64_t bytes) {
    return page_bytes == 0 ? 0 : bytes / page_bytes * own.page_bytes;
  };
  const std::uint64_t streams = settings.streams;
  Settings small = settings;
  small.memory_bytes = streams * own.slot_bytes + share(small.memory_bytes - streams * slot_bytes);
  small.cache_bytes = share(small.cache_bytes);
  small.spill_bytes = 0;
  small.cache_dir_bytes = share(small.cache_dir_bytes);
  if (!small.cache_dir.empty()) small.cache_dir += "/drafter";
  settings.memory_bytes -= small.memory_bytes;
  settings.cache_bytes -= small.cache_bytes;
  settings.cache_dir_bytes -= small.cache_dir_bytes;
  capacity = capacity_for(settings, target.page_bytes, target.slot_bytes);
  Lodging lodging{small, capacity_for(small, own.page_bytes, own.slot_bytes)};
  lodging.capacity.logged_rows = 0;
  return lodging;
}

std::unique_ptr<NetworkDrafter> make_drafter(const Network& network, Lodging lodging,
                                             const checkpoint::Checkpoint& checkpoint,
                                             model::Decoder& target, model::Precision precision,
                                             const Observer& observer) {
  ops::Device& device = target.device();
  const auto reads = [](const model::Footprint& footprint) {
    return static_cast<double>(footprint.active_weight_bytes);
  };
  const double weight = reads(measure(network, checkpoint, device, precision)) /
                        reads(model::measure_footprint(checkpoint, device, precision));
  const auto slice = [&](const checkpoint::Checkpoint& owner, model::Decoder& decoder) {
    return model::HeadSlice(owner, decoder, precision.quant, network.slice, network.special_tokens);
  };
  if (const checkpoint::Checkpoint* small = small_model(network)) {
    auto decoder = std::make_unique<model::Decoder>(*small, device, own_precision(precision),
                                                    lodging.capacity, observer);
    lodging.settings.notice = observer.notice;
    model::HeadSlice head = slice(*small, *decoder);
    return std::make_unique<SmallModelDrafter>(std::move(decoder), lodging.settings,
                                               std::move(head), weight);
  }
  const auto& guest = std::get<checkpoint::Drafter>(network.source);
  if (guest.dflash) {
    return std::make_unique<DflashDrafter>(guest, target, own_precision(precision),
                                           slice(checkpoint, target), weight, observer);
  }
  return std::make_unique<MtpDrafter>(guest, target, own_precision(precision),
                                      slice(checkpoint, target), weight, observer);
}

}  // namespace weir::engine
