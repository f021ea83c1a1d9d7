#include "engine/allotment.h"

#include <algorithm>

namespace weir::engine {
namespace {

/// Pages and slots each get address space for all of the memory. Only that much of the two together
/// is ever touched.
model::Capacity capacity_for(const Settings& settings, std::uint64_t page_bytes,
                             std::uint64_t slot_bytes) {
  const auto count = [](std::uint64_t bytes, std::uint64_t each) {
    return each == 0 ? 0 : static_cast<int>(std::min<std::uint64_t>(bytes / each, 1 << 30));
  };
  model::Capacity capacity =
      step_capacity(settings.chunk, settings.streams, settings.drafting.rows);
  capacity.pages = count(settings.memory_bytes, page_bytes);
  capacity.slots = count(settings.memory_bytes + settings.spill_bytes, slot_bytes);
  capacity.on_demand = true;
  return capacity;
}

}  // namespace

model::Capacity step_capacity(int chunk, int streams, int drafts) {
  constexpr int min_outputs = 16;  // So that scoring a prompt seldom runs the head.
  return {.rows = chunk + streams + drafts,
          .outputs = std::max(streams + drafts, min_outputs),
          // The drafts, and the newest token of each stream that has any.
          .logged_rows = drafts + std::min(streams, drafts)};
}

Allotment allot(const Settings& settings, const model::Footprint& target,
                const model::Footprint& drafter, bool is_draft_model) {
  const std::uint64_t page_bytes = target.page_bytes + drafter.page_bytes;
  const std::uint64_t slot_bytes = target.slot_bytes + drafter.slot_bytes;
  if (!is_draft_model) {
    model::Capacity capacity = capacity_for(settings, page_bytes, slot_bytes);
    capacity.draft_page_bytes = drafter.page_bytes;
    capacity.draft_slot_bytes = drafter.slot_bytes;
    return {.target = {settings, capacity}};
  }

  // Each has its streams' slots, and the same number of pages from the rest.
  const auto share = [&](std::uint64_t bytes) {
    return page_bytes == 0 ? 0 : bytes / page_bytes * drafter.page_bytes;
  };
  const std::uint64_t streams = settings.streams;
  Settings small = settings;
  small.memory_bytes =
      streams * drafter.slot_bytes + share(settings.memory_bytes - streams * slot_bytes);
  small.cache_bytes = share(settings.cache_bytes);
  small.spill_bytes = 0;
  small.cache_dir_bytes = share(settings.cache_dir_bytes);
  if (!small.cache_dir.empty()) small.cache_dir += "/drafter";
  Settings large = settings;
  large.memory_bytes -= small.memory_bytes;
  large.cache_bytes -= small.cache_bytes;
  large.cache_dir_bytes -= small.cache_dir_bytes;

  Allotment allotment{{large, capacity_for(large, target.page_bytes, target.slot_bytes)},
                      {small, capacity_for(small, drafter.page_bytes, drafter.slot_bytes)}};
  allotment.draft_model.capacity.logged_rows = 0;
  return allotment;
}

}  // namespace weir::engine
