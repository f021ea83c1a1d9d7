#pragma once

// The tests compile this folder a second time over an emulation, which they include first.
#ifndef WEIR_EMULATED_AVX512
#if !defined(__clang__) && __GNUC__ < 13
// False alarms inside the intrinsics: GCC bug 105593.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#endif

#include <cstdint>

#include "base/half.h"
#include "weights/coded_source.h"

namespace weir::cpu::avx512 {

struct Lanes {
  static constexpr int width = 16;
  static constexpr int registers = 32;
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = std::int32_t;
  using Narrow [[gnu::vector_size(16)]] = std::int8_t;

  static Floats splat(float x) { return _mm512_set1_ps(x); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
  static Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }

  static Floats load(const float* from) { return _mm512_loadu_ps(from); }
  static Floats load(const F16* from) { return _mm512_cvtph_ps(load_256(from)); }
  static Floats load(const BF16* from) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_256(from)), 16));
  }
  static Floats load(const SmallE4M3* from) {
    const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load_128(from)), 7);
    return _mm512_cvtph_ps(shifted & _mm256_set1_epi16(~0x4000));  // Less the sign's second copy.
  }

  static void store(float* to, Floats x) { _mm512_storeu_ps(to, x); }
  static void store(F16* to, Floats x) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  static void store(std::int8_t* to, Ints x) {
    const Narrow bytes = __builtin_convertvector(x, Narrow);
    __builtin_memcpy(to, &bytes, sizeof bytes);
  }

  template <int N, class Vector>
  static Vector swap(Vector x) {
    return __builtin_shufflevector(x, x, 0 ^ N, 1 ^ N, 2 ^ N, 3 ^ N, 4 ^ N, 5 ^ N, 6 ^ N, 7 ^ N,
                                   8 ^ N, 9 ^ N, 10 ^ N, 11 ^ N, 12 ^ N, 13 ^ N, 14 ^ N, 15 ^ N);
  }

  static __m128i load_128(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  static __m256i load_256(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
  }
};

}  // namespace weir::cpu::avx512
