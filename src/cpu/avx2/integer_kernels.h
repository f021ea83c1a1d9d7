// q8 and q4 on AVX2, whose 8-bit product (vpmaddubsw) takes one unsigned and one signed operand,
// and saturates its sums of pairs at 16 bits.
#pragma once

#include "cpu/avx2/lanes.h"
#include "cpu/kernels/braid.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/vector/unpacked.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu::avx2 {

class IntegerKernels {
  using L = Lanewise<Lanes>;

 public:
  /// An offset is two 16-bit halves: -8 times the sum of the codes that each half of a lane meets.
  static void encode(const float* x, int columns, RotatedBlock& out) {
    out.scale = L::round_to_codes(x, columns, out.codes);
    for (int g = 0; g < columns / group_columns; ++g) {
      const __m256i pairs =
          _mm256_maddubs_epi16(_mm256_set1_epi8(8), L::load_256(out.codes + g * group_columns));
      __m128i sum =
          _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
      sum = _mm_add_epi16(sum, _mm_srli_si128(sum, 8));
      sum = _mm_add_epi16(sum, _mm_srli_si128(sum, 4));
      out.offsets[g] = _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sum));
    }
  }

  template <int Bits>
  static void multiply(const PanelProduct& p) {
    __builtin_memset(p.out, 0, sizeof(float) * p.tokens * panel_rows);
    constexpr int tile_tokens = Bits == 4 ? 6 : 4;
    if (p.tokens > tile_tokens) return multiply_many<Bits, tile_tokens>(p);
    with_constant<tile_tokens>(p.tokens, [&](auto tokens) { multiply_few<Bits, tokens>(p); });
  }

  static void probe(std::int64_t operations) {
    constexpr int chains = 8;
    __m256i sums[chains];
    __m256i factor = _mm256_set1_epi8(1);
    WEIR_UNROLL(i, chains) sums[i] = factor;
    for (; operations > 0; operations -= chains * 64) {
      WEIR_UNROLL(i, chains) {
        L::pin(factor);
        __m256i sum = _mm256_add_epi16(sums[i], _mm256_maddubs_epi16(factor, factor));
        L::pin(sum);
        sums[i] = sum;
      }
    }
  }

 private:
  /// One strip of one block, to multiply with every token. A strip is two vectors wide.
  struct Strip {
    BraidedStrip weights;
    int groups;
    const RotatedBlock* inputs;
    float* out;
  };

  static constexpr int quads = group_columns / 4;

  /// Eight rows' group scales, each in both 16-bit halves of its lane.
  static __m256i widen_scales(const std::int8_t* scales) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(scales));
    return _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(bytes, bytes));
  }

  /// 4-bit weights as they are stored.
  struct Packed {
    const Strip& strip;

    __m256i scales(int g, int v) const {
      return widen_scales(strip.weights.group_scales(g) + v * 8);
    }
    __m256i codes(int g, int quad, int v) const {
      const std::byte* line = strip.weights.quad<4>(g, quad);
      if (quad % 2 == 0 && v == 0) Braid::prefetch_after(line);
      const __m256i bytes = L::load_256(line + v * 32);
      return (quad % 2 ? _mm256_srli_epi16(bytes, 4) : bytes) & _mm256_set1_epi8(15);
    }
  };

  template <int Bits, class Body>
  [[gnu::always_inline]] static void for_strips(const PanelProduct& p, const Body& body) {
    Strip strip{.weights = BraidedStrip({p.panel, p.strand_bytes})};
    const std::byte* inputs = p.inputs;
    for (int left = p.columns; left > 0; left -= block_columns, inputs += p.block_stride) {
      const int columns = left < block_columns ? left : block_columns;
      strip.groups = columns / group_columns;
      strip.inputs = reinterpret_cast<const RotatedBlock*>(inputs);
      for (strip.out = p.out; strip.out < p.out + panel_rows; strip.out += strip_rows) {
        strip.weights.prefetch_after_scales();
        body(strip);
        strip.weights = strip.weights.next(Bits, columns);
      }
    }
  }

  /// One tile, as in decoding. A strip is then so little work that a call for each would show.
  template <int Bits, int Tokens>
  [[gnu::noinline, gnu::flatten]] static void multiply_few(const PanelProduct& p) {
    for_strips<Bits>(p, [](const Strip& strip) {
      if constexpr (Bits == 4) {
        tile_q4<Tokens>(strip, Packed{strip}, 0);
      } else {
        tile_q8<Tokens>(strip, 0);
      }
    });
  }

  template <int Bits, int Most>
  [[gnu::flatten]] static void multiply_many(const PanelProduct& p) {
    for_strips<Bits>(p, [&](const Strip& strip) {
      if constexpr (Bits == 4) {
        const Unpacked weights(Packed{strip}, strip.groups);
        for_tiles<Most>(p.tokens, [&](int first, auto tokens) {
          apart([&] { tile_q4<tokens>(strip, weights, first); });
        });
      } else {
        for_tiles<Most>(p.tokens, [&](int first, auto tokens) {
          apart([&] { tile_q8<tokens>(strip, first); });
        });
      }
    });
  }

  /// A group's sums fit 16 bits: each half of a lane ends at 16 products of at most 8 · 127.
  template <int Tokens, class Weights>
  static void tile_q4(const Strip& strip, const Weights& weights, int first) {
    const RotatedBlock* inputs = strip.inputs + first;
    __m256i totals[Tokens][2];
    WEIR_UNROLL(t, Tokens) totals[t][0] = totals[t][1] = _mm256_setzero_si256();
    for (int g = 0; g < strip.groups; ++g) {
      if constexpr (Tokens > 4) asm("" : "+m"(totals));  // The registers are for the inner sums.
      __m256i sums[Tokens][2];
      WEIR_UNROLL(t, Tokens) sums[t][0] = sums[t][1] = L::splat_word(inputs[t].offsets + g);
      WEIR_UNROLL(quad, quads) {
        const __m256i codes[2] = {weights.codes(g, quad, 0), weights.codes(g, quad, 1)};
        WEIR_UNROLL(t, Tokens) {
          const __m256i input = L::splat_word(inputs[t].codes + g * group_columns + quad * 4);
          WEIR_UNROLL(v, 2) {
            sums[t][v] = _mm256_add_epi16(sums[t][v], _mm256_maddubs_epi16(codes[v], input));
            L::pin(sums[t][v]);
          }
        }
      }
      WEIR_UNROLL(v, 2) {
        const __m256i scales = weights.scales(g, v);
        WEIR_UNROLL(t, Tokens)
          totals[t][v] = _mm256_add_epi32(totals[t][v], _mm256_madd_epi16(sums[t][v], scales));
      }
    }
    add_totals(strip, first, totals);
  }

  /// The weight's sign moves to the input, so a pair of products is at most 2 · 127 · 127.
  template <int Tokens>
  static void tile_q8(const Strip& strip, int first) {
    const RotatedBlock* inputs = strip.inputs + first;
    __m256i totals[Tokens][2];
    WEIR_UNROLL(t, Tokens) totals[t][0] = totals[t][1] = _mm256_setzero_si256();
    for (int g = 0; g < strip.groups; ++g) {
      const std::int8_t* group_scales = strip.weights.group_scales(g);
      const __m256i scales[2] = {widen_scales(group_scales), widen_scales(group_scales + 8)};
      WEIR_UNROLL(quad, quads) {
        const std::byte* line = strip.weights.quad<8>(g, quad);
        Braid::prefetch_after(line);
        WEIR_UNROLL(v, 2) {
          const __m256i codes = L::load_256(line + v * 32);
          const __m256i sizes = _mm256_abs_epi8(codes);
          WEIR_UNROLL(t, Tokens) {
            const __m256i input = L::splat_word(inputs[t].codes + g * group_columns + quad * 4);
            const __m256i pairs = _mm256_maddubs_epi16(sizes, _mm256_sign_epi8(input, codes));
            totals[t][v] = _mm256_add_epi32(totals[t][v], _mm256_madd_epi16(pairs, scales[v]));
            L::pin(totals[t][v]);
          }
        }
      }
    }
    add_totals(strip, first, totals);
  }

  template <int Tokens>
  [[gnu::always_inline]] static void add_totals(const Strip& strip, int first,
                                                const __m256i (&totals)[Tokens][2]) {
    const RotatedBlock* inputs = strip.inputs + first;
    float* out = strip.out + first * panel_rows;
    const L::Floats scales[2] = {L::load(strip.weights.block_scales()),
                                 L::load(strip.weights.block_scales() + 8)};
    WEIR_UNROLL(t, Tokens) {
      const float input_scale = inputs[t].scale;
      WEIR_UNROLL(v, 2) {
        float* at = out + t * panel_rows + v * 8;
        L::store(at,
                 L::fma(_mm256_cvtepi32_ps(totals[t][v]), scales[v] * input_scale, L::load(at)));
      }
    }
  }
};

}  // namespace weir::cpu::avx2
