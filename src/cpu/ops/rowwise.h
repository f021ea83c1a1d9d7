#pragma once

#include "cpu/runtime/context.h"
#include "ops/rowwise.h"

namespace weir::cpu {

void rowwise(Context& context, const ops::Rowwise& op);

}  // namespace weir::cpu
