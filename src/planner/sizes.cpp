#include "planner/sizes.h"

#include <algorithm>
#include <set>

#include "base/integers.h"
#include "engine/allotment.h"
#include "engine/cache/disk.h"

namespace weir::planner {

Sizes measure(const checkpoint::Checkpoint& checkpoint, const engine::DraftNetwork* drafter,
              const ops::Device& device, Quant quant, Kv kv) {
  Sizes sizes{.context = checkpoint.config().context,
              .is_draft_model = drafter && drafter->is_model()};
  for (const Quant each : std::set{quant, Quant::q8, Quant::q4}) {
    const model::Precision precision = model::settle(each, kv, checkpoint, device);
    Sizes::Networks& networks = sizes.at[each];
    networks.target = model::measure_footprint(checkpoint, device, precision);
    if (drafter) networks.drafter = measure_footprint(*drafter, checkpoint, device, precision);
  }
  return sizes;
}

/// One stream may have all its drafts, and many streams a few each: past that, a row costs a step
/// as much as a stream does.
int Choice::draft_rows() const {
  if (!lookup && !network) return 0;
  return draft_tokens > 0 ? streams * draft_tokens : std::max(engine::Drafting::max, 3 * streams);
}

Needs::Needs(const Sizes& sizes, const Choice& choice) {
  const auto& [target, drafter] = sizes.at.at(choice.quant);
  const model::Capacity step =
      engine::step_capacity(choice.chunk, choice.streams, choice.draft_rows());
  const auto add = [&](const model::Footprint& network) {
    weights += network.weight_bytes;
    activations += network.row_bytes * step.rows + network.log_bytes * step.logged_rows +
                   network.output_bytes * step.outputs;
    slot += network.slot_bytes;
    page += network.page_bytes;
  };
  add(target);
  if (choice.network) add(drafter);
  for (int layer = 0; layer < choice.compact_layers; ++layer) weights -= target.widening[layer];
  const std::uint64_t whole = weights;
  std::uint64_t stage = 0;  // The most that one layer streams.
  for (const auto& layer : std::span(target.movable).first(choice.host_layers)) {
    weights -= layer.bytes;
    host += layer.host_bytes;
    stage = std::max(stage, layer.bytes);
  }
  if (choice.resident_experts > 0) {
    const int away = target.experts - choice.resident_experts;
    weights += target.with_resident(choice.resident_experts) - target.weight_bytes;
    other += target.read_bytes;
    host += away * target.host_cell_bytes;
    stage = away * target.expert_bytes;
  }
  if (choice.streamed) {
    host += whole - std::min(whole, weights);
    other += stage + stage / 8;
  }
  other += choice.request_bytes;
  if (choice.vision) other += sizes.vision_bytes;
  if (choice.cache_dir) other += engine::Disk::buffer_bytes(page, slot);
  state = slot * choice.streams;
  kv = page * divide_up(choice.context, ops::page_size);
}

}  // namespace weir::planner
