// q8 and q4 on AVX-512 VNNI, whose 8-bit product (vpdpbusd) takes one unsigned and one signed
// operand, and adds four products into each 32-bit lane.
#pragma once

#include "cpu/avx512/lanes.h"
#include "cpu/kernels/braid.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu::avx512 {

class IntegerKernels {
  using L = Lanewise<Lanes>;

 public:
  /// An offset is -8 times the sum of its group's codes.
  static void encode(const float* x, int columns, RotatedBlock& out) {
    out.scale = L::round_to_codes(x, columns, out.codes);
    for (int g = 0; g < columns / group_columns; ++g) {
      std::int32_t sum = 0;
      for (int i = 0; i < group_columns; ++i) sum += out.codes[g * group_columns + i];
      out.offsets[g] = -8 * sum;
    }
  }

  template <int Bits>
  [[gnu::flatten]] static void multiply(const PanelProduct& p) {
    __builtin_memset(p.out, 0, sizeof(float) * p.tokens * panel_rows);
    BraidedStrip first({p.panel, p.strand_bytes});
    const std::byte* inputs = p.inputs;
    for (int left = p.columns; left > 0; left -= block_columns, inputs += p.block_stride) {
      const int columns = left < block_columns ? left : block_columns;
      const Block block{{first, first.next(Bits, columns)},
                        columns / group_columns,
                        reinterpret_cast<const RotatedBlock*>(inputs),
                        p.out};
      const Packed<Bits> packed{block};
      for (const BraidedStrip& strip : block.strips) strip.prefetch_after_scales();
      if (p.tokens <= tile_tokens) {
        with_constant<tile_tokens>(p.tokens,
                                   [&](auto tokens) { tile<Bits, tokens>(block, packed, 0); });
      } else {
        const Unpacked unpacked(packed);
        for_tiles<tile_tokens>(
            p.tokens, [&](int token, auto tokens) { tile<Bits, tokens>(block, unpacked, token); });
      }
      first = block.strips[1].next(Bits, columns);
    }
  }

  [[gnu::flatten]] static void probe(std::int64_t operations) {
    constexpr int chains = 12;
    __m512i sums[chains];
    const __m512i factor = _mm512_set1_epi8(1);
    WEIR_UNROLL(i, chains) sums[i] = factor;
    for (; operations > 0; operations -= chains * 128) {
      WEIR_UNROLL(i, chains) {
        __m512i sum = _mm512_dpbusd_epi32(sums[i], factor, factor);
        L::pin(sum);
        sums[i] = sum;
      }
    }
  }

 private:
  static constexpr int quads = group_columns / 4;
  static constexpr int tile_tokens = 6;  // 12 group sums and 12 block totals stay in registers.

  /// Both strips of one block, a vector each.
  struct Block {
    BraidedStrip strips[panel_strips];
    int groups;
    const RotatedBlock* inputs;
    float* out;
  };

  /// Weights as they are stored, given as unsigned codes: code + 8, or code + 128.
  template <int Bits>
  struct Packed {
    const Block& block;

    /// At 4 bits a scale fills only the low half of its lane, for a 16-bit multiply.
    __m512i scales(int g, int s) const {
      const auto* bytes = reinterpret_cast<const __m128i*>(block.strips[s].group_scales(g));
      const __m512i wide = _mm512_cvtepi8_epi32(_mm_loadu_si128(bytes));
      return Bits == 4 ? _mm512_and_si512(wide, _mm512_set1_epi32(0xFFFF)) : wide;
    }
    __m512i codes(int g, int quad, int s) const {
      const std::byte* line = block.strips[s].template quad<Bits>(g, quad);
      // Both strips are read side by side, so look ahead past the other one.
      if (Bits == 8 || quad % 2 == 0)
        Braid::prefetch_after(line + strip_bytes(Bits, block_columns) / Braid::strands);
      const __m512i bytes = _mm512_loadu_si512(line);
      if constexpr (Bits == 8) return _mm512_xor_si512(bytes, _mm512_set1_epi8(-128));
      return _mm512_and_si512(quad % 2 ? _mm512_srli_epi16(bytes, 4) : bytes, _mm512_set1_epi8(15));
    }
  };

  /// The same, unpacked once into the L1 cache for many tokens.
  struct Unpacked {
    __m512i all_scales[block_groups][panel_strips];
    __m512i all_codes[block_groups][quads][panel_strips];

    template <int Bits>
    explicit Unpacked(const Packed<Bits>& packed) {
      for (int g = 0; g < packed.block.groups; ++g) {
        WEIR_UNROLL(s, panel_strips) {
          all_scales[g][s] = packed.scales(g, s);
          WEIR_UNROLL(quad, quads) all_codes[g][quad][s] = packed.codes(g, quad, s);
        }
      }
    }
    __m512i scales(int g, int s) const { return all_scales[g][s]; }
    __m512i codes(int g, int quad, int s) const { return all_codes[g][quad][s]; }
  };

  template <int Bits, int Tokens, class Weights>
  [[gnu::noinline, gnu::flatten]] static void tile(const Block& block, const Weights& weights,
                                                   int first) {
    const RotatedBlock* inputs = block.inputs + first;
    __m512i totals[Tokens][panel_strips];
    WEIR_UNROLL(t, Tokens) totals[t][0] = totals[t][1] = _mm512_setzero_si512();
    for (int g = 0; g < block.groups; ++g) {
      __m512i sums[Tokens][panel_strips];
      WEIR_UNROLL(t, Tokens) {
        const __m512i offset = L::splat_word(inputs[t].offsets + g);
        sums[t][0] = sums[t][1] = Bits == 4 ? offset : _mm512_slli_epi32(offset, 4);
      }
      WEIR_UNROLL(quad, quads) {
        const __m512i codes[] = {weights.codes(g, quad, 0), weights.codes(g, quad, 1)};
        WEIR_UNROLL(t, Tokens) {
          const __m512i input = L::splat_word(inputs[t].codes + g * group_columns + quad * 4);
          WEIR_UNROLL(s, panel_strips)
            sums[t][s] = _mm512_dpbusd_epi32(sums[t][s], codes[s], input);
        }
      }
      WEIR_UNROLL(s, panel_strips) {
        const __m512i scales = weights.scales(g, s);
        WEIR_UNROLL(t, Tokens) {
          // At 4 bits a group's sum is at most 32 · 8 · 127, which fits the low half of its lane.
          totals[t][s] =
              Bits == 4 ? _mm512_dpwssd_epi32(totals[t][s], sums[t][s], scales)
                        : _mm512_add_epi32(totals[t][s], _mm512_mullo_epi32(sums[t][s], scales));
        }
      }
    }
    float* out = block.out + first * panel_rows;
    WEIR_UNROLL(s, panel_strips) {
      const L::Floats scales = L::load(block.strips[s].block_scales());
      WEIR_UNROLL(t, Tokens) {
        float* at = out + t * panel_rows + s * strip_rows;
        const auto total =
            __builtin_convertvector(reinterpret_cast<L::Ints>(totals[t][s]), L::Floats);
        L::store(at, L::fma(total, scales * inputs[t].scale, L::load(at)));
      }
    }
  }
};

}  // namespace weir::cpu::avx512
