// The AVX-VNNI kernels' own source, with SIMDe in place of the two instructions that AVX2 lacks.

#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>

namespace {

[[gnu::noinline]] __m256i dpbusd(__m256i sums, __m256i a, __m256i b) {
  return simde_mm256_dpbusd_epi32(sums, a, b);
}

[[gnu::noinline]] __m256i dpwssd(__m256i sums, __m256i a, __m256i b) {
  return simde_mm256_dpwssd_epi32(sums, a, b);
}

}  // namespace

#define _mm256_dpbusd_avx_epi32 dpbusd
#define _mm256_dpwssd_avx_epi32 dpwssd
#define avx2 emulated_avx2
#include "cpu/isa/avx2/vnni.h"
#undef avx2
#include "cpu/kernels/byte_table.h"

namespace weir::cpu::emulated_avx2 {

extern constinit const ByteKernels vnni = make_byte_kernels<VnniBytes>("avx2-vnni");

}  // namespace weir::cpu::emulated_avx2
