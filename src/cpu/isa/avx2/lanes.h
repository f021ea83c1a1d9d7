#pragma once

#include <immintrin.h>

#include <cstdint>

#include "base/half.h"
#include "weights/coded_source.h"

namespace weir::cpu::avx2 {

struct Lanes {
  static constexpr int width = 8;
  static constexpr int registers = 16;
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = std::int32_t;

  static Floats splat(float x) { return _mm256_set1_ps(x); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
  static Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }

  static Floats load(const float* from) { return _mm256_loadu_ps(from); }
  static Floats load(const F16* from) { return _mm256_cvtph_ps(load_128(from)); }
  static Floats load(const BF16* from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_128(from)), 16));
  }
  static Floats load(const SmallE4M3* from) {
    const __m128i shifted = _mm_slli_epi16(_mm_cvtepi8_epi16(load_64(from)), 7);
    return _mm256_cvtph_ps(shifted & _mm_set1_epi16(~0x4000));  // Less the sign's second copy.
  }

  static void store(float* to, Floats x) { _mm256_storeu_ps(to, x); }
  static void store(F16* to, Floats x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  static void store(std::int8_t* to, Ints x) {
    const auto all = reinterpret_cast<__m256i>(x);
    const __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packs_epi16(words, words));
  }

  template <int N, class Vector>
  static Vector swap(Vector x) {
    return __builtin_shufflevector(x, x, 0 ^ N, 1 ^ N, 2 ^ N, 3 ^ N, 4 ^ N, 5 ^ N, 6 ^ N, 7 ^ N);
  }

  static __m128i load_64(const void* from) {
    return _mm_loadl_epi64(static_cast<const __m128i*>(from));
  }
  static __m128i load_128(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
};

}  // namespace weir::cpu::avx2
