// AVX-512's part of vector/imported_kernels.h and vector/dot_kernels.h.
#pragma once

#include "cpu/avx512/lanes.h"
#include "cpu/vector/dots.h"

namespace weir::cpu::avx512 {

struct Bytes {
  using Ints = Lanes::Ints;

  static Ints widen(const std::int8_t* from) {
    return Lanes::ints(_mm512_cvtepi8_epi32(Lanes::load_128(from)));
  }
  static Ints splat_table(const std::int8_t* table) {
    return Lanes::ints(_mm512_broadcast_i32x4(Lanes::load_128(table)));
  }
  static Ints look_up(Ints table, Ints codes) {
    return Lanes::ints(_mm512_shuffle_epi8(Lanes::raw(table), Lanes::raw(codes)));
  }

  template <int Depth, int Quads>
  using Dots = VnniDots<Lanes, Depth == 0, Quads>;
};

}  // namespace weir::cpu::avx512
