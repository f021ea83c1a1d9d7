#include "cpu/isa/neon/lanes.h"
#include "cpu/kernels/delta.h"
#include "cpu/kernels/floats.h"
#include "cpu/kernels/table.h"

namespace weir::cpu::neon {

constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>>(Isa::neon, DeltaKernel<Lanes>::run);

}  // namespace weir::cpu::neon
