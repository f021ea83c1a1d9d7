// The integer sums of a tile, which is some vectors of rows by a few tokens.
//
// An instruction set's `Bytes` are its `Lanes`, and these:
//
//   Dots<Operands>         one vector of sums: see below
//   signed_bias            what signed levels must have added to them, modulo 256
//   widen(bytes)           a lane from each signed byte
//   splat_table(table)     16 bytes, ready for look_up(table, codes)
//   splat_word(bytes)      four bytes in every lane
//   brief_mask             the bits of a start that the Dots of brief operands want
//   pin(vector)            ends the compiler's reasoning about a value, and keeps it in a register
//   add_most(sums, input)  the busiest 8-bit instructions, which do `most_operations`
//
// Dots have start(sums), add(quad, levels, input) for each quad of a group in order, and total().
// scale_into(totals, multiples(scales)) adds the total times a signed byte for each row.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/formats/codes.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {

/// What Dots multiply.
struct Operands {
  enum Signs { unsigned_levels, unsigned_inputs, both_signed };

  Signs signs;
  int depth = 1;       ///< The quads whose sums of two products fit 16 bits.
  bool brief = false;  ///< A whole group's sum does, with its start.
};

/// Adds to each of `dots` the products of `Quads` quads: the levels run.levels(first + i, v), and
/// the codes at `inputs`, which are `stride` apart for each token.
///
/// `Dots` may have an `add_group` of its own, for instructions that take several quads.
template <class Bytes, int Quads, class Dots, int Tokens, int Vectors, class Run>
[[gnu::always_inline]] inline void add_group(Dots (&dots)[Tokens][Vectors], const Run& run,
                                             int first, const std::int8_t* inputs,
                                             std::size_t stride) {
  if constexpr (requires { Dots::template add_group<Quads>(dots, run, first, inputs, stride); }) {
    Dots::template add_group<Quads>(dots, run, first, inputs, stride);
  } else {
    WEIR_UNROLL(i, Quads) {
      typename Bytes::Ints levels[Vectors];
      WEIR_UNROLL(v, Vectors) levels[v] = run.levels(first + i, v);
      WEIR_UNROLL(t, Tokens) {
        const auto input = Bytes::splat_word(inputs + t * stride + i * quad_columns);
        WEIR_UNROLL(v, Vectors) dots[t][v].add(i, levels[v], input);
      }
    }
  }
}

/// Adds `bias` to each byte, where that is 0 or 128.
template <class Ints>
[[gnu::always_inline]] inline Ints biased(Ints bytes, int bias) {
  return bytes ^ static_cast<std::int32_t>(bias * 0x01010101U);
}

/// For vpdpbusd, at either width. Nothing saturates.
template <class Bytes, Operands Kind>
struct VnniDots {
  using Ints = typename Bytes::Ints;
  static constexpr int max_tokens = 6;

  /// For a 16-bit multiply, a scale fills only the low half of its lane.
  [[gnu::always_inline]] static Ints multiples(Ints scales) {
    return Kind.brief ? scales & 0xFFFF : scales;
  }

  [[gnu::always_inline]] void start(Ints value) { sums = value; }
  [[gnu::always_inline]] void add(int /*quad*/, Ints levels, Ints input) {
    sums = Kind.signs == Operands::unsigned_inputs ? Bytes::add_quads(sums, input, levels)
                                                   : Bytes::add_quads(sums, levels, input);
    Bytes::pin(sums);
  }
  [[gnu::always_inline]] Ints total() const { return sums; }
  [[gnu::always_inline]] Ints scale_into(Ints totals, Ints multiples) const {
    return Kind.brief ? Bytes::add_pairs(totals, sums, multiples) : totals + sums * multiples;
  }

  Ints sums;
};

}  // namespace weir::cpu
