// The integer sums of a tile, which is one or two vectors of rows by a few tokens.
#pragma once

#include <cstdint>

#include "cpu/kernels/layouts.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {

/// The vectors of a tile that waits for memory. It stays within one strip: reading two side by
/// side, and so out of their stored order, is a fifth slower.
template <class Lanes>
constexpr int streaming_vectors = Lanes::width < strip_rows ? 2 : 1;

/// Adds to each of `dots` the products of `Quads` quads of four columns: the weights
/// run.levels(first + i, v), and the tokens' codes from `column` on.
///
/// `Dots` either adds one quad, or has an `add_group` of its own, for instructions that take more.
template <class Lanes, int Quads, class Dots, int Tokens, int Vectors, class Run, class Block>
[[gnu::always_inline]] inline void add_group(Dots (&dots)[Tokens][Vectors], const Run& run,
                                             int first, const Block* inputs, int column) {
  if constexpr (requires { Dots::template add_group<Quads>(dots, run, first, inputs, column); }) {
    Dots::template add_group<Quads>(dots, run, first, inputs, column);
  } else {
    WEIR_UNROLL(i, Quads) {
      typename Lanes::Ints levels[Vectors];
      WEIR_UNROLL(v, Vectors) levels[v] = run.levels(first + i, v);
      WEIR_UNROLL(t, Tokens) {
        const auto input = Lanes::splat_word(inputs[t].codes + column + i * 4);
        WEIR_UNROLL(v, Vectors) dots[t][v].add(i, levels[v], input);
      }
    }
  }
}

/// For vpdpbusd, at either width. Nothing saturates. A wide level is made unsigned by adding 128.
template <class Lanes, bool Wide, int Quads>
struct VnniDots {
  using Ints = typename Lanes::Ints;
  static constexpr int max_tokens = Lanes::registers == 32 ? 6 : 4;

  template <class Input>
  [[gnu::always_inline]] void add(int /*quad*/, Ints levels, Input input) {
    if constexpr (Wide) levels ^= static_cast<std::int32_t>(0x80808080);
    sums = Lanes::add_quads(sums, levels, input);
  }

  [[gnu::always_inline]] Ints total(const std::int32_t* corrections) const {
    if constexpr (!Wide) return sums;
    return sums + corrections[0] + (Quads == 8 ? corrections[1] : 0);
  }

  Ints sums{};
};

}  // namespace weir::cpu
