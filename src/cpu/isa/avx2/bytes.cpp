#include "cpu/isa/avx2/bytes.h"

#include "cpu/kernels/byte_table.h"

namespace weir::cpu::avx2 {

constinit const ByteKernels plain = make_byte_kernels<Bytes>("avx2");

}  // namespace weir::cpu::avx2
