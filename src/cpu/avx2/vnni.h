// AVX-VNNI: the dot products of AVX-512 VNNI, at 256 bits.
#pragma once

#include "cpu/avx2/bytes.h"
#include "cpu/avx2/lanes.h"
#include "cpu/vector/dots.h"

namespace weir::cpu::avx2 {

struct VnniLanes : Lanes {
  static constexpr bool vnni = true;
  static constexpr int max_operations = 64;

  static Ints add_quads(Ints sums, Ints levels, __m256i input) {
    return Bytes::ints(_mm256_dpbusd_avx_epi32(Bytes::raw(sums), Bytes::raw(levels), input));
  }
  static Ints add_pairs(Ints sums, Ints a, Ints b) {
    return Bytes::ints(_mm256_dpwssd_avx_epi32(Bytes::raw(sums), Bytes::raw(a), Bytes::raw(b)));
  }
  static Ints add_most(Ints sums, __m256i x) { return add_quads(sums, Bytes::ints(x), x); }
};

struct VnniBytes : Bytes {
  template <int Depth, int Quads>
  using Dots = VnniDots<VnniLanes, Depth == 0, Quads>;
};

}  // namespace weir::cpu::avx2
