#pragma once

#include <span>

#include "engine/speculation/speculator.h"
#include "engine/step_plan.h"
#include "model/decoder.h"

namespace weir::engine {

/// After the forward pass, gives each sequence what its goal wants of these rows: sampled tokens,
/// logits, its labels' logits or hidden states. Returns how many tokens were generated.
int deliver(std::span<const StepPlan::Output> outputs, model::Decoder& decoder,
            Speculator& speculator);

}  // namespace weir::engine
