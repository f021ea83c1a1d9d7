#include "cpu/isa/avx2/vnni.h"

#include "cpu/kernels/byte_table.h"

namespace weir::cpu::avx2 {

constinit const ByteKernels vnni = make_byte_kernels<VnniBytes>("avx2-vnni");

}  // namespace weir::cpu::avx2
