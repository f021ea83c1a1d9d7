// The AVX-512 kernels' own source, compiled over SIMDe for a processor that has only AVX2.

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE  // Unrolled and inlined, the emulation takes a minute to compile.
#include <simde/x86/avx512.h>

#include "cpu/kernels/byte_table.h"
#include "cpu/kernels/delta.h"
#include "cpu/kernels/floats.h"
#include "cpu/kernels/table.h"

// What SIMDe 0.7.4 lacks.
namespace {

template <class To, class From, class Convert>
To by_halves(From whole, Convert convert) {
  struct Halves {
    decltype(convert(whole, 0)) low, high;
  };
  return __builtin_bit_cast(To, Halves{convert(whole, 0), convert(whole, 1)});
}

template <class Half, class Whole>
Half half_of(const Whole& whole, int index) {
  Half half;
  __builtin_memcpy(&half, reinterpret_cast<const char*>(&whole) + index * sizeof half, sizeof half);
  return half;
}

}  // namespace

#define WIDEN(To, name, x) \
  by_halves<To>(x, [](auto v, int i) { return _mm256_##name(half_of<__m128i>(v, i)); })
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps(x) WIDEN(simde__m512, cvtph_ps, x)
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(x) WIDEN(simde__m512i, cvtepu16_epi32, x)
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(x)                                               \
  by_halves<simde__m512i>(x, [](auto v, int i) {                              \
    return _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(half_of<long long>(v, i))); \
  })
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode) \
  by_halves<__m256i>(x, [](auto v, int i) { return _mm256_cvtps_ph(half_of<__m256>(v, i), mode); })

#define WEIR_EMULATED_AVX512
#define avx512 emulated_avx512
#include "cpu/isa/avx512/bytes.h"
#undef avx512

namespace weir::cpu::emulated_avx512 {

extern constinit const Kernels kernels =
    make_kernels<Lanes, VectorFloatKernels<Lanes>>(Isa::avx512, DeltaKernel<Lanes>::run);
extern constinit const ByteKernels winograd = make_byte_kernels<Bytes, true>("avx512-winograd");

}  // namespace weir::cpu::emulated_avx512
