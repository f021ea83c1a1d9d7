// Winograd's inner product of 1968, for cores that can add more bytes at once than they multiply.
//
//   (w0 + x1)(w1 + x0) = w0·x0 + w1·x1 + w0·w1 + x0·x1
//
// One multiplication and two additions do the work of two multiplications. Of the two surplus
// terms, one belongs to the row and one to the token, so each is worked out once and subtracted
// before the sum begins. All of it is exact, so the bits are those of any other product.
//
// Half of a group's quads go this way, which keeps the multipliers and the adders about equally
// busy. w is a small code less 8, and the unsigned operand has 128 added.
#pragma once

#include "cpu/kernels/dots.h"

namespace weir::cpu::winograd {

/// Quads 0 and 1 of each four are a pair.
[[gnu::always_inline]] constexpr bool is_second(int quad) { return quad % 4 == 1; }

/// Turns a group's codes into operands, and returns the rows' share of what its sums start from.
template <class Bytes, class Ints>
[[gnu::always_inline]] inline Ints prepare_rows(Ints (&codes)[group_quads]) {
  Ints surplus{};
  WEIR_UNROLL(quad, group_quads) {
    codes[quad] = Bytes::add_bytes(codes[quad], biased(Ints{}, is_second(quad) ? 256 - 8 : 120));
    if (is_second(quad)) surplus = Bytes::add_quads(surplus, codes[quad - 1], codes[quad]);
  }
  return -surplus;
}

/// A token's share, spread over the lanes, for 16 of its codes with one in each lane.
template <class Bytes, class Ints>
[[gnu::always_inline]] inline Ints token_share(Ints codes, int bias) {
  static_assert(Bytes::width == 4 * quad_columns);
  Ints seconds{};
  WEIR_UNROLL(lane, Bytes::width) seconds[lane] = is_second(lane / quad_columns) ? -1 : 0;
  const Ints partners = Bytes::template swap<quad_columns>(codes);
  return codes * (((128 - partners) & seconds) - (120 + bias));
}

template <class Bytes, Operands Kind>
struct Dots : VnniDots<Bytes, Kind> {
  template <int Quads, int Tokens, int Vectors, class Run>
  [[gnu::always_inline]] static void add_group(Dots (&dots)[Tokens][Vectors], const Run& run,
                                               int first, const std::int8_t* inputs,
                                               std::size_t stride) {
    WEIR_UNROLL(quad, Quads) {
      if (is_second(quad)) continue;
      const bool is_pair = is_second(quad + 1);
      typename Bytes::Ints w0[Vectors], w1[Vectors];
      WEIR_UNROLL(v, Vectors) {
        w0[v] = run.levels(first + quad, v);
        w1[v] = is_pair ? run.levels(first + quad + 1, v) : w0[v];
      }
      WEIR_UNROLL(t, Tokens) {
        const std::int8_t* x = inputs + t * stride + quad * quad_columns;
        const auto x0 = Bytes::splat_word(x);
        const auto x1 = Bytes::splat_word(x + is_pair * quad_columns);
        WEIR_UNROLL(v, Vectors) {
          dots[t][v].add(quad, is_pair ? Bytes::add_bytes(w0[v], x1) : w0[v],
                         is_pair ? Bytes::add_bytes(w1[v], x0) : x0);
        }
      }
    }
  }
};

}  // namespace weir::cpu::winograd
