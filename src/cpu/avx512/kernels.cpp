#include "cpu/avx512/bytes.h"
#include "cpu/avx512/lanes.h"
#include "cpu/kernels/table.h"
#include "cpu/vector/dot_kernels.h"
#include "cpu/vector/float_kernels.h"

namespace weir::cpu::avx512 {

constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>, VectorDotKernels<Lanes, Bytes>>(
        Isa::avx512, "avx512", multiply_imported);

}  // namespace weir::cpu::avx512
