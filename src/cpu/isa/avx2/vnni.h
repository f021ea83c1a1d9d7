// AVX-VNNI: the dot products of AVX-512 VNNI, at 256 bits.
#pragma once

#include "cpu/isa/avx2/bytes.h"

namespace weir::cpu::avx2 {

struct VnniBytes : Bytes {
  template <Operands Kind>
  using Dots = VnniDots<VnniBytes, Kind>;
  static constexpr int signed_bias = 128;

  static constexpr std::int32_t brief_mask = -1;

  static Ints add_quads(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    return ints(_mm256_dpbusd_avx_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }
  static Ints add_pairs(Ints sums, Ints a, Ints b) {
    return ints(_mm256_dpwssd_avx_epi32(raw(sums), raw(a), raw(b)));
  }
  static Ints add_most(Ints sums, Ints x) { return add_quads(sums, x, x); }
};

}  // namespace weir::cpu::avx2
