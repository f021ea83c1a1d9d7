#pragma once

#include "cuda/context.h"

namespace weir::cuda {

// These throw if a head is too large for the kernels.
std::size_t state_bytes(const ops::DeltaShape& shape);
std::size_t page_bytes(const ops::AttentionShape& shape);

/// Unless `chunked`, prompts too take the recurrent form, which rounds nothing to 16 bits.
void gated_delta(Context& context, Scratch& scratch, const ops::Batch& batch,
                 const ops::GatedDelta& op, bool chunked);

void attend(Context& context, Scratch& scratch, const ops::Batch& batch, const ops::Attention& op,
            bool warpgroups);

}  // namespace weir::cuda
