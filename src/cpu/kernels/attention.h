// Attention's two products on 8-bit pages.
#pragma once

#include "cpu/kernels/dots.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/strips.h"

namespace weir::cpu {

template <class Bytes>
class CodeAttention {
  using L = Lanewise<Bytes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;
  using Product = StripProduct<std::int8_t, std::int8_t>;

 public:
  [[gnu::flatten]] static void score(const CodeScores& op) {
    const auto start = [sums = op.row_sums](int row) { return -Bytes::signed_bias * sums[row]; };
    multiply<Operands::both_signed>(op.product, start,
                                    [rows = op.row_scales, columns = op.column_scales](
                                        Floats sum, int row, int column, float*) {
                                      return sum * L::load(columns + column) * rows[row];
                                    });
  }

  [[gnu::flatten]] static void blend(const CodeBlend& op) {
    const Product& p = op.product;
    for (int row = 0; !p.add && row < p.rows; ++row) {
      __builtin_memset(p.c + row * p.c_stride, 0, sizeof(float) * p.strips * strip_rows);
    }
    multiply<Operands::unsigned_inputs>(
        p, [](int) { return 0; },
        [rows = op.row_scales](Floats sum, int row, int, float* c) {
          return L::fma(sum, L::splat(rows[row]), L::load(c));
        });
  }

 private:
  static constexpr int strip_vectors = strip_rows / L::width;
  static constexpr int step_quads = 4;

  template <Operands::Signs Signs>
  struct Strips {
    const std::int8_t* at;
    std::size_t stride;

    [[gnu::always_inline]] Ints levels(int quad, int v) const {
      Ints codes;
      __builtin_memcpy(
          &codes,
          at + v / strip_vectors * stride + quad * line_bytes + v % strip_vectors * sizeof codes,
          sizeof codes);
      if (Signs == Operands::both_signed) codes = biased(codes, Bytes::signed_bias);
      Bytes::pin(codes);
      return codes;
    }
  };

  template <Operands::Signs Signs, class Start, class Finish>
  static void multiply(const Product& p, const Start& start, const Finish& finish) {
    using Dots = typename Bytes::template Dots<Operands{Signs}>;
    constexpr int most_strips = (L::registers == 32 ? 4 : 2) / strip_vectors;
    for_strip_tiles<Dots::max_tokens, most_strips>(
        p, [&](int row, auto rows, int strip, auto strips) {
          tile<Dots, Signs, rows, strips>(p, row, strip, start, finish);
        });
  }

  template <class Dots, Operands::Signs Signs, int Rows, int Count, class Start, class Finish>
  [[gnu::noinline, gnu::flatten]] static void tile(const Product& p, int row, int strip,
                                                   const Start start, const Finish finish) {
    constexpr int vectors = Count * strip_vectors;
    Dots dots[Rows][vectors];
    WEIR_UNROLL(r, Rows) {
      WEIR_UNROLL(v, vectors) dots[r][v].start(Ints{} + start(row + r));
    }
    const std::int8_t* a = p.a + row * p.a_stride;
    Strips<Signs> b{p.b + strip * p.strip_stride, p.strip_stride};
    NextStrips<std::int8_t, Count> next(p, row, Rows, strip, line_bytes, p.depth / quad_columns);
    for (int k = 0; k < p.depth; k += step_quads * quad_columns, b.at += step_quads * line_bytes) {
      WEIR_UNROLL(quad, step_quads) next.step();
      add_group<Bytes, step_quads>(dots, b, 0, a + k, p.a_stride);
    }
    float* c = p.c + row * p.c_stride + strip * strip_rows;
    const std::size_t c_stride = p.c_stride;
    WEIR_UNROLL(r, Rows) {
      WEIR_UNROLL(v, vectors) {
        float* to = c + r * c_stride + v * L::width;
        const int column = strip * strip_rows + v * L::width;
        L::store(to, finish(L::to_floats(dots[r][v].total()), row + r, column, to));
      }
    }
  }
};

}  // namespace weir::cpu
