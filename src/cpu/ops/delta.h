#pragma once

#include "cpu/runtime/context.h"
#include "ops/batch.h"
#include "ops/delta.h"

namespace weir::cpu {

std::size_t delta_state_bytes(const ops::DeltaShape& shape);

void gated_delta(Context& context, const ops::Batch& batch, const ops::GatedDelta& op);

}  // namespace weir::cpu
