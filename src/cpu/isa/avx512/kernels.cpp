#include "cpu/isa/avx512/lanes.h"
#include "cpu/kernels/delta.h"
#include "cpu/kernels/floats.h"
#include "cpu/kernels/table.h"

namespace weir::cpu::avx512 {

constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>>(Isa::avx512, DeltaKernel<Lanes>::run);

}  // namespace weir::cpu::avx512
