// q8 and q4 for processors that add four 8-bit products into each 32-bit lane: VNNI at either
// width, and NEON. They need the `Bytes` of imported_kernels.h, whose Dots have public `sums`, and
// these of `Lanes`:
//
//   vnni                     whether weights must be unsigned, and there is add_pairs
//   add_pairs(sums, a, b)    adds two 16-bit products into each lane
//   add_most(sums, input)    the busiest 8-bit instruction, which does `max_operations`
#pragma once

#include "base/integers.h"
#include "cpu/kernels/braid.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/vector/dots.h"
#include "cpu/vector/unpacked.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {

template <class Lanes, class Bytes>
class VectorDotKernels {
  using L = Lanewise<Lanes>;
  using Ints = typename L::Ints;

 public:
  /// An offset is -8 times the sum of its group's codes.
  [[gnu::flatten]] static void encode(const float* x, int columns, RotatedBlock& out) {
    out.scale = L::round_to_codes(x, columns, out.codes);
    for (int g = 0; g < columns / group_columns; ++g) {
      std::int32_t sum = 0;
      for (int i = 0; i < group_columns; ++i) sum += out.codes[g * group_columns + i];
      out.offsets[g] = -8 * sum;
    }
  }

  template <int Bits>
  static void multiply(const PanelProduct& p) {
    __builtin_memset(p.out, 0, sizeof(float) * p.tokens * panel_rows);
    constexpr int few = Dots::max_tokens;
    if (p.tokens > few) return multiply_many<Bits>(p);
    with_constant<few>(p.tokens, [&](auto tokens) { multiply_few<Bits, tokens>(p); });
  }

  [[gnu::flatten]] static void probe(std::int64_t operations) {
    constexpr int chains = 12;
    Ints sums[chains]{};
    auto input = L::splat_word(&operations);
    for (; operations > 0; operations -= chains * L::max_operations) {
      WEIR_UNROLL(i, chains) {
        L::pin(input);
        sums[i] = L::add_most(sums[i], input);
      }
    }
    Ints all{};
    WEIR_UNROLL(i, chains) all += sums[i];
    asm volatile("" : : "m"(all));
  }

 private:
  static constexpr int quads = group_columns / 4;
  static constexpr int tile_tokens = 6;  // 12 group sums stay in registers.
  using Dots = typename Bytes::template Dots<quads, quads>;

  /// Some vectors' worth of rows in one block: both strips, one, or half of one.
  template <int Vectors>
  struct Tract {
    static constexpr int rows = Vectors * L::width;
    static constexpr int strip_count = divide_up(rows, strip_rows);

    BraidedStrip strips[2];  ///< Its first and its last.
    int row;                 ///< In its strip.
    int groups;
    const RotatedBlock* inputs;
    float* out;

    int first_row(int v) const { return (rows < strip_rows ? row : 0) + v * L::width % strip_rows; }
    const BraidedStrip& strip(int v) const { return strips[v * L::width / strip_rows]; }
  };

  /// Weights as they are stored, given as code + 8 at 4 bits. At 8, VNNI takes code + 128.
  template <int Bits, int Vectors>
  struct Packed {
    const Tract<Vectors>& tract;

    /// For a 16-bit multiply, a scale fills only the low half of its lane.
    Ints scales(int g, int v) const {
      const Ints wide = Bytes::widen(tract.strip(v).group_scales(g) + tract.first_row(v));
      return Bits == 4 && L::vnni ? wide & 0xFFFF : wide;
    }

    Ints codes(int g, int quad, int v) const {
      const std::byte* line = tract.strip(v).template quad<Bits>(g, quad);
      if ((Bits == 8 || quad % 2 == 0) && v * L::width % strip_rows == 0) {
        Braid::prefetch_after(line);
      }
      Ints bytes;
      __builtin_memcpy(&bytes, line + tract.first_row(v) * 4, sizeof bytes);
      if constexpr (Bits == 4) return (quad % 2 ? bytes >> 4 : bytes) & 0x0F0F0F0F;
      return L::vnni ? bytes ^ static_cast<std::int32_t>(0x80808080) : bytes;
    }
  };

  template <class Weights>
  struct Group {
    const Weights& weights;
    int index;

    Ints levels(int quad, int v) const { return weights.codes(index, quad, v); }
  };

  template <int Bits, int Vectors, class Body>
  [[gnu::always_inline]] static void for_tracts(const PanelProduct& p, const Body& body) {
    constexpr int tract_rows = Tract<Vectors>::rows;
    BraidedStrip first({p.panel, p.strand_bytes});
    const std::byte* inputs = p.inputs;
    for (int left = p.columns; left > 0; left -= block_columns, inputs += p.block_stride) {
      const int columns = left < block_columns ? left : block_columns;
      for (int row = 0; row < panel_rows; row += tract_rows) {
        const Tract<Vectors> tract{
            {first, tract_rows > strip_rows ? first.next(Bits, columns) : first},
            row % strip_rows,
            columns / group_columns,
            reinterpret_cast<const RotatedBlock*>(inputs),
            p.out + row};
        WEIR_UNROLL(s, Tract<Vectors>::strip_count) tract.strips[s].prefetch_after_scales();
        body(tract);
        if ((row + tract_rows) % strip_rows == 0) first = tract.strips[1].next(Bits, columns);
      }
    }
  }

  /// One tile, as in decoding. A tract is then so little work that a call for each would show.
  template <int Bits, int Tokens>
  [[gnu::noinline, gnu::flatten]] static void multiply_few(const PanelProduct& p) {
    constexpr int vectors = streaming_vectors<Lanes>;
    for_tracts<Bits, vectors>(p, [](const Tract<vectors>& tract) {
      tile<Bits, Tokens>(tract, Packed<Bits, vectors>{tract}, 0);
    });
  }

  template <int Bits>
  [[gnu::flatten]] static void multiply_many(const PanelProduct& p) {
    for_tracts<Bits, 2>(p, [&](const Tract<2>& tract) {
      const Unpacked weights(Packed<Bits, 2>{tract}, tract.groups);
      for_tiles<tile_tokens>(p.tokens, [&](int first, auto tokens) {
        apart([&] { tile<Bits, tokens>(tract, weights, first); });
      });
    });
  }

  template <int Bits, int Tokens, int Vectors, class Weights>
  static void tile(const Tract<Vectors>& tract, const Weights& weights, int first) {
    const RotatedBlock* inputs = tract.inputs + first;
    Ints totals[Tokens][Vectors];
    WEIR_UNROLL(t, Tokens)
      WEIR_UNROLL(v, Vectors) totals[t][v] = Ints{};
    for (int g = 0; g < tract.groups; ++g) {
      // Where the registers are few, they are for the inner sums.
      if constexpr (4 * Tokens + 4 > L::registers) asm("" : "+m"(totals));
      Dots dots[Tokens][Vectors];
      WEIR_UNROLL(t, Tokens) {
        const auto offset = __builtin_bit_cast(Ints, L::splat_word(inputs[t].offsets + g));
        WEIR_UNROLL(v, Vectors)
          dots[t][v].sums = Bits == 4 ? offset : L::vnni ? offset << 4 : Ints{};
      }
      add_group<Lanes, quads>(dots, Group<Weights>{weights, g}, 0, inputs, g * group_columns);
      WEIR_UNROLL(v, Vectors) {
        const Ints scales = weights.scales(g, v);
        WEIR_UNROLL(t, Tokens) {
          // At 4 bits a group's sum is at most 32 · 8 · 127, which fits the low half of its lane.
          if constexpr (Bits == 4 && L::vnni) {
            totals[t][v] = L::add_pairs(totals[t][v], dots[t][v].sums, scales);
          } else {
            totals[t][v] += dots[t][v].sums * scales;
          }
        }
      }
    }
    float* out = tract.out + first * panel_rows;
    WEIR_UNROLL(v, Vectors) {
      const auto scales = L::load(tract.strip(v).block_scales() + tract.first_row(v));
      WEIR_UNROLL(t, Tokens) {
        float* at = out + t * panel_rows + v * L::width;
        const auto total = __builtin_convertvector(totals[t][v], typename L::Floats);
        L::store(at, L::fma(total, scales * inputs[t].scale, L::load(at)));
      }
    }
  }
};

}  // namespace weir::cpu
