#include "cpu/isa/neon/dotprod.h"

#include "cpu/kernels/byte_table.h"

namespace weir::cpu::neon {

constinit const ByteKernels dotprod = make_byte_kernels<Bytes<DotMultiplier>>("neon-dotprod");

}  // namespace weir::cpu::neon
