#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/settings.h"
#include "model/decoder.h"
#include "model/footprint.h"
#include "weir/options.h"

namespace weir::engine {

struct MemoryPlan {
  EngineOptions options;  ///< With the precision, chunk, context, streams and cache chosen.
  model::Footprint footprint;
  Settings settings;
  model::Capacity capacity;
  std::uint64_t kv_bytes = 0;  ///< The most that running requests need.
  std::uint64_t activation_bytes = 0;
  std::uint64_t fixed_bytes = 0;     ///< All that it counts but `settings.memory_bytes`.
  int host_layers = 0;               ///< As in model::Precision.
  std::vector<std::string> notices;  ///< Where memory forced a choice.
};

/// A device's memory, in bytes.
struct Room {
  std::uint64_t available = 0;
  /// The precision is chosen by this alone, so that a machine's answers do not depend on its load.
  std::uint64_t dependable = available;
};

/// Fits a model into the available bytes, deciding whatever `options` leave open. What cannot fit
/// is refused, with the sizes and the options that would. A cache that is asked to be larger than
/// what is left may keep snapshots in half of what the weights leave of `host_bytes`.
MemoryPlan plan_memory(const EngineOptions& options, int model_context, Room room,
                       const std::function<model::Footprint(Quant)>& footprint_at,
                       std::uint64_t host_bytes = 0);

/// What the processor can take from a GPU that is too small.
struct Host {
  std::uint64_t bytes = 0;
  int expert_layers = 0;
};

/// As `plan_memory`, with the experts of as few layers on the host as leave a useful context.
MemoryPlan plan_with_host(
    const EngineOptions& options, int model_context, Room room, const Host& host,
    const std::function<model::Footprint(Quant, int host_layers)>& footprint_at);

/// Something that a model can run without, such as a drafter or room for images.
struct OptionalPart {
  bool* included;  ///< What the planner reads.
  /// It always gives way to the weights' precision. With this, it does to a stream too, and to half
  /// of the context.
  bool yields_to_requests = false;
};

/// Plans with none of the parts, and then includes each in turn that there is room for.
MemoryPlan plan_with_parts(std::span<const OptionalPart> parts,
                           const std::function<MemoryPlan()>& planner);

/// Address space for either kind of memory to have all of `memory_bytes`. Only that much of the two
/// together is ever touched.
model::Capacity capacity_for(const Settings& settings, std::uint64_t page_bytes,
                             std::uint64_t slot_bytes);

}  // namespace weir::engine
