// AVX-512's products of bytes, as kernels/dots.h describes them.
#pragma once

#include "cpu/isa/avx512/lanes.h"
#include "cpu/kernels/dots.h"

namespace weir::cpu::avx512 {

struct Bytes : Lanes {
  template <Operands Kind>
  using Dots = VnniDots<Bytes, Kind>;
  static constexpr int signed_bias = 128;
  static constexpr int most_operations = 128;

  static Ints ints(__m512i x) { return __builtin_bit_cast(Ints, x); }
  static __m512i raw(Ints x) { return __builtin_bit_cast(__m512i, x); }

  static Ints widen(const std::int8_t* from) { return ints(_mm512_cvtepi8_epi32(load_128(from))); }
  static Ints splat_table(const std::int8_t* table) {
    return ints(_mm512_broadcast_i32x4(load_128(table)));
  }
  static Ints look_up(Ints table, Ints codes) {
    return ints(_mm512_shuffle_epi8(raw(table), raw(codes)));
  }
  static Ints splat_word(const void* from) {
    std::int32_t word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return ints(_mm512_set1_epi32(word));
  }
  static constexpr std::int32_t brief_mask = -1;

  static Ints add_bytes(Ints a, Ints b) { return ints(_mm512_add_epi8(raw(a), raw(b))); }
  static Ints add_quads(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    return ints(_mm512_dpbusd_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }
  static Ints add_pairs(Ints sums, Ints a, Ints b) {
    return ints(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
  }
  static Ints add_most(Ints sums, Ints x) { return add_quads(sums, x, x); }

  template <class Vector>
  [[gnu::always_inline]] static void pin([[maybe_unused]] Vector& x) {
#ifndef WEIR_EMULATED_AVX512
    asm volatile("" : "+v"(x));
#endif
  }
};

}  // namespace weir::cpu::avx512
