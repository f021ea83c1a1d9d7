#include "cpu/avx2/integer_kernels.h"
#include "cpu/avx2/lanes.h"
#include "cpu/kernels/table.h"
#include "cpu/vector/float_kernels.h"

namespace weir::cpu::avx2 {

constinit const Kernels kernels = make_kernels<Lanes, VectorFloatKernels<Lanes>, IntegerKernels>(
    Isa::avx2, "avx2", multiply_imported);

}  // namespace weir::cpu::avx2
