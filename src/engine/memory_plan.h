#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "model/decoder.h"
#include "model/footprint.h"
#include "weir/options.h"

namespace weir::engine {

struct MemoryPlan {
  EngineOptions options;  ///< With the precision, chunk, context and streams chosen.
  model::Footprint footprint;
  model::Capacity capacity;
  std::uint64_t activation_bytes = 0;
  std::vector<std::string> notices;  ///< Where memory forced a choice.
};

/// Fits a model into `available` bytes, deciding whatever `options` leave open. What cannot fit is
/// refused, with the sizes and the options that would.
MemoryPlan plan_memory(const EngineOptions& options, int model_context, std::uint64_t available,
                       const std::function<model::Footprint(Quant)>& footprint_at);

}  // namespace weir::engine
