#include "cpu/isa/avx2/lanes.h"
#include "cpu/kernels/delta.h"
#include "cpu/kernels/floats.h"
#include "cpu/kernels/table.h"

namespace weir::cpu::avx2 {

constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>>(Isa::avx2, DeltaKernel<Lanes>::run);

}  // namespace weir::cpu::avx2
