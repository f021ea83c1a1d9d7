// AVX-512's part of vector/imported_kernels.h.
#pragma once

#include "cpu/avx512/lanes.h"

namespace weir::cpu::avx512 {

struct Bytes {
  using Ints = Lanes::Ints;

  static Ints ints(__m512i x) { return __builtin_bit_cast(Ints, x); }
  static __m512i raw(Ints x) { return __builtin_bit_cast(__m512i, x); }

  static Ints widen(const std::int8_t* from) {
    return ints(_mm512_cvtepi8_epi32(Lanes::load_128(from)));
  }
  static Ints splat_table(const std::int8_t* table) {
    return ints(_mm512_broadcast_i32x4(Lanes::load_128(table)));
  }
  static Ints look_up(Ints table, Ints codes) {
    return ints(_mm512_shuffle_epi8(raw(table), raw(codes)));
  }

  /// Nothing saturates here. A wide level is made unsigned by adding 128.
  template <bool Wide, int Quads>
  class Sums {
   public:
    static constexpr int most_tokens = 6;

    [[gnu::always_inline]] void add(int /*quad*/, Ints levels, __m512i input) {
      if constexpr (Wide) levels ^= static_cast<std::int32_t>(0x80808080);
      total_ = _mm512_dpbusd_epi32(total_, raw(levels), input);
    }

    Ints total(const std::int32_t* corrections) const {
      if constexpr (!Wide) return ints(total_);
      return ints(total_) + corrections[0] + (Quads == 8 ? corrections[1] : 0);
    }

   private:
    __m512i total_{};
  };

  template <int Depth, int Quads>
  using Dots = Sums<Depth == 0, Quads>;
};

}  // namespace weir::cpu::avx512
