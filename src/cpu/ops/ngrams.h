#pragma once

#include "cpu/runtime/context.h"
#include "ops/streams.h"

namespace weir::cpu {

void inject_ngrams(Context& context, const ops::Batch& batch, const ops::NgramInjection& op);

}  // namespace weir::cpu
