#include "cpu/kernels/table.h"
#include "cpu/neon/bytes.h"
#include "cpu/neon/lanes.h"
#include "cpu/vector/dot_kernels.h"
#include "cpu/vector/float_kernels.h"

namespace weir::cpu::neon {

constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>, VectorDotKernels<Lanes, Bytes<Lanes>>>(
        Isa::neon, "neon", multiply_imported);

}  // namespace weir::cpu::neon
