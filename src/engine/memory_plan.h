#pragma once

#include <cstdint>
#include <functional>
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
  std::vector<std::string> notices;  ///< Where memory forced a choice.
};

/// Fits a model into `available` bytes, deciding whatever `options` leave open. What cannot fit is
/// refused, with the sizes and the options that would.
MemoryPlan plan_memory(const EngineOptions& options, int model_context, std::uint64_t available,
                       const std::function<model::Footprint(Quant)>& footprint_at);

/// Address space for either kind of memory to have all of `memory_bytes`. Only that much of the two
/// together is ever touched.
model::Capacity capacity_for(const Settings& settings, std::uint64_t page_bytes,
                             std::uint64_t slot_bytes);

}  // namespace weir::engine
