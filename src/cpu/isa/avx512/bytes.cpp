#include "cpu/isa/avx512/bytes.h"

#include "cpu/kernels/byte_table.h"

namespace weir::cpu::avx512 {

constinit const ByteKernels plain = make_byte_kernels<Bytes>("avx512");
constinit const ByteKernels winograd = make_byte_kernels<Bytes, true>("avx512-winograd");

}  // namespace weir::cpu::avx512
