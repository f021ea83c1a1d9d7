#include "cpu/isa/neon/bytes.h"

#include "cpu/kernels/byte_table.h"

namespace weir::cpu::neon {

constinit const ByteKernels plain = make_byte_kernels<Bytes<Multiplier>>("neon");

}  // namespace weir::cpu::neon
