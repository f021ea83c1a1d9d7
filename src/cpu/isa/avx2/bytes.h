// AVX2's products of bytes, as kernels/dots.h describes them. Its instruction, vpmaddubsw, takes
// one unsigned and one signed operand, and saturates its sums of pairs at 16 bits.
#pragma once

#include "cpu/isa/avx2/lanes.h"
#include "cpu/kernels/dots.h"

namespace weir::cpu::avx2 {

struct Bytes : Lanes {
  static constexpr int signed_bias = 0;
  static constexpr int most_operations = 64;

  static Ints ints(__m256i x) { return reinterpret_cast<Ints>(x); }
  static __m256i raw(Ints x) { return reinterpret_cast<__m256i>(x); }

  static Ints widen(const std::int8_t* from) { return ints(_mm256_cvtepi8_epi32(load_64(from))); }
  static Ints splat_table(const std::int8_t* table) {
    return ints(_mm256_broadcastsi128_si256(load_128(table)));
  }
  static Ints look_up(Ints table, Ints codes) {
    return ints(_mm256_shuffle_epi8(raw(table), raw(codes)));
  }
  /// The float form is a plain load, with no work for the vector units.
  static Ints splat_word(const void* from) {
    return reinterpret_cast<Ints>(_mm256_broadcast_ss(static_cast<const float*>(from)));
  }
  /// The two halves of a lane are added in the end, so one of them takes it all.
  static constexpr std::int32_t brief_mask = 0xFFFF;

  static Ints add_most(Ints sums, Ints x) {
    return ints(_mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(x), raw(x))));
  }

  /// Without it, an unrolled chain of sums is regrouped into a tree that needs too many registers.
  template <class Vector>
  [[gnu::always_inline]] static void pin(Vector& x) {
    asm volatile("" : "+x"(x));
  }

  /// Sums stay in 16 bits for as many quads as fit. Of two signed operands, the level's sign moves
  /// to the input.
  template <Operands Kind>
  class Dots {
   public:
    static constexpr int max_tokens = Kind.depth == group_quads ? 6 : 4;

    [[gnu::always_inline]] static Ints multiples(Ints scales) {
      return Kind.brief ? (scales & 0xFFFF) | scales << 16 : scales;
    }

    [[gnu::always_inline]] void start(Ints value) {
      halves_ = raw(value);
      total_ = value;
    }

    [[gnu::always_inline]] void add(int quad, Ints levels, Ints input) {
      const __m256i pairs = multiply(raw(levels), raw(input));
      halves_ = quad % Kind.depth == 0 && !Kind.brief ? pairs : _mm256_add_epi16(halves_, pairs);
      if (Kind.depth == group_quads || quad % Kind.depth < Kind.depth - 1) return pin(halves_);
      total_ += widened();
      pin(total_);
    }

    [[gnu::always_inline]] Ints total() const {
      return Kind.depth == group_quads ? total_ + widened() : total_;
    }

    [[gnu::always_inline]] Ints scale_into(Ints totals, Ints multiples) const {
      return totals +
             (Kind.brief ? ints(_mm256_madd_epi16(halves_, raw(multiples))) : total() * multiples);
    }

   private:
    [[gnu::always_inline]] static __m256i multiply(__m256i levels, __m256i input) {
      if (Kind.signs == Operands::unsigned_levels) return _mm256_maddubs_epi16(levels, input);
      if (Kind.signs == Operands::unsigned_inputs) return _mm256_maddubs_epi16(input, levels);
      return _mm256_maddubs_epi16(_mm256_abs_epi8(levels), _mm256_sign_epi8(input, levels));
    }
    [[gnu::always_inline]] Ints widened() const {
      return ints(_mm256_madd_epi16(halves_, _mm256_set1_epi16(1)));
    }

    __m256i halves_;
    Ints total_;
  };
};

}  // namespace weir::cpu::avx2
