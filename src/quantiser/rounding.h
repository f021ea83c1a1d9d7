#pragma once

#include "cpu/runtime/context.h"
#include "quantiser/hessian.h"
#include "weights/rotated_source.h"

namespace weir::quantiser {

/// Rotates a matrix and rounds it with error feedback (GPTQ, in the form that needs no inverse):
/// each column makes up for the errors of those rounded before it. Each group's scale is the one of
/// several that leaves the least error in the output, feedback included.
RotatedRows round_matrix(cpu::Context& context, const MatrixSource& source, const Hessian& hessian,
                         int bits);

}  // namespace weir::quantiser
