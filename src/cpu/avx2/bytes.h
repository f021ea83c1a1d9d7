// AVX2's part of vector/imported_kernels.h.
#pragma once

#include "cpu/avx2/lanes.h"

namespace weir::cpu::avx2 {

struct Bytes {
  using Ints = Lanes::Ints;

  static Ints ints(__m256i x) { return reinterpret_cast<Ints>(x); }
  static __m256i raw(Ints x) { return reinterpret_cast<__m256i>(x); }

  static Ints widen(const std::int8_t* from) {
    return ints(_mm256_cvtepi8_epi32(Lanes::load_64(from)));
  }
  static Ints splat_table(const std::int8_t* table) {
    return ints(_mm256_broadcastsi128_si256(Lanes::load_128(table)));
  }
  static Ints look_up(Ints table, Ints codes) {
    return ints(_mm256_shuffle_epi8(raw(table), raw(codes)));
  }

  /// Sums stay in 16 bits for `Depth` quads at a time. A wide level's sign moves to the input, and
  /// then only one quad fits.
  template <int Depth, int Quads>
  class Dots {
   public:
    static constexpr int max_tokens = 4;

    [[gnu::always_inline]] void add(int quad, Ints levels, __m256i input) {
      constexpr int depth = Depth == 0 ? 1 : Depth;
      const __m256i pairs = Depth == 0 ? _mm256_maddubs_epi16(_mm256_abs_epi8(raw(levels)),
                                                              _mm256_sign_epi8(input, raw(levels)))
                                       : _mm256_maddubs_epi16(raw(levels), input);
      halves_ = quad % depth == 0 ? pairs : _mm256_add_epi16(halves_, pairs);
      if (quad % depth < depth - 1) return Lanes::pin(halves_);
      const __m256i whole = _mm256_madd_epi16(halves_, _mm256_set1_epi16(1));
      total_ = quad < depth ? whole : _mm256_add_epi32(total_, whole);
      Lanes::pin(total_);
    }

    Ints total(const std::int32_t* /*corrections*/) const { return ints(total_); }

   private:
    __m256i halves_{};
    __m256i total_{};
  };
};

}  // namespace weir::cpu::avx2
