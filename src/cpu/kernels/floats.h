// The float kernels for any vector width. Beyond what Lanewise and the folds need, `Lanes` has the
// number of `registers`, and loads of F16, BF16 and SmallE4M3.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/kernels/strips.h"

namespace weir::cpu {

template <class Lanes>
class VectorFloatKernels {
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;
  static constexpr int width = L::width;
  static constexpr float infinity = __builtin_huge_valf();

 public:
  [[gnu::flatten]] static float sum_of_squares(const float* x, int n) {
    return reduce(n, 0, add, [=](auto at, Floats sum) { return L::fma(at(x), at(x), sum); });
  }

  [[gnu::flatten]] static void dots(const float* rows, int count, const float* x, int n,
                                    float* out) {
    for (int r = 0; r < count; ++r, rows += n) {
      out[r] = reduce(n, 0, add, [=](auto at, Floats sum) { return L::fma(at(rows), at(x), sum); });
    }
  }

  [[gnu::flatten]] static float maximum(const float* x, int n) {
    const auto step = [=](auto at, Floats largest) {
      return L::max(L::min(at(x, -infinity), L::splat(infinity)), largest);
    };
    return reduce(n, -infinity, L::max, step) + 0.F;
  }

  [[gnu::flatten]] static float exponentiate(const float* x, float shift, float factor, float* out,
                                             int n) {
    return reduce(n, 0, add, [=](auto at, Floats sum) {
      const Floats power = L::exp((at(x, -infinity) - shift) * factor);
      at.put(out, power);
      return sum + power;
    });
  }

  /// Stage by stage over all the pages, since one page at a time would be one long wait.
  [[gnu::flatten]] static float weigh_codes(const CodedWeights& how) {
    constexpr int vectors = ops::page_size / width;
    const CodedWeights op = how;  // No store can change a copy.
    Floats sums[lane_vectors]{};
    Floats weights[span_pages][vectors];
    Ints sizes[span_pages];
    WEIR_UNROLL(page, span_pages) sizes[page] = L::bits_of(L::splat(1e-30F));
    for (int page = 0, at = 0; page < op.pages; ++page, at += ops::page_size) {
      Ints size = sizes[page];
      WEIR_UNROLL(v, vectors) {
        const Floats weight = L::rough_exp(L::load(op.scores + at + v * width) - op.shift);
        sums[v % lane_vectors] += weight;
        weights[page][v] = weight * L::load(op.value_scales + at + v * width);
        size = larger(L::bits_of(L::abs(weights[page][v])), size);
      }
      sizes[page] = size;
    }
    float largest[span_pages], factors[span_pages], scales[span_pages];
    fold_each(sizes, larger, largest);
    for (int page = 0; page < span_pages; ++page) {
      factors[page] = 127 / largest[page];
      scales[page] = largest[page] / 127;
    }
    for (int page = 0, at = 0; page < op.pages; ++page, at += ops::page_size) {
      const Floats factor = L::splat(factors[page]);
      WEIR_UNROLL(v, vectors)
        L::store(op.codes + at + v * width, L::round_to_ints(weights[page][v] * factor));
      op.page_scales[page * op.stride] = scales[page];
    }
    return fold_lanes(sums, add);
  }

  template <class Element>
  [[gnu::flatten]] static void multiply(const StripProduct<Element>& p) {
    const auto tile = [&](int row, auto rows, int strip, auto strips) {
      multiply_tile<rows, strips>(p, row, strip);
    };
    // With few rows, take more strips at once, to have enough sums in flight.
    if constexpr (tile_strips == 1) {
      if (p.rows <= 2) return for_strip_tiles<2, 2>(p, tile);
    }
    for_strip_tiles<tile_rows, tile_strips>(p, tile);
  }

  [[gnu::flatten]] static void rotate(float* x, int columns) {
    constexpr int vectors = rotation_columns / width;
    for (float* part = x; part < x + columns; part += rotation_columns) {
      Floats values[vectors];
      WEIR_UNROLL(v, vectors) values[v] = rotate_lanes<1>(L::load(part + v * width));
      WEIR_UNROLL(stage, __builtin_ctz(vectors)) {
        const int stride = 1 << stage;
        WEIR_UNROLL(v, vectors)
          if (!(v & stride)) butterfly(values[v], values[v + stride]);
      }
      WEIR_UNROLL(v, vectors) L::store(part + v * width, values[v]);
    }
    for (int stride = rotation_columns; stride < rotation_size(columns); stride *= 2) {
      for (float* part = x; part < x + columns; part += 2 * stride) {
        for (int i = 0; i < stride; i += width) {
          Floats first = L::load(part + i);
          Floats second = L::load(part + i + stride);
          butterfly(first, second);
          L::store(part + i, first);
          L::store(part + i + stride, second);
        }
      }
    }
  }

  [[gnu::flatten]] static void read_probe(const std::byte* data, std::size_t bytes, int streams) {
    with_constant<4>(streams, [&](auto count) {
      Ints seen{};
      for (std::size_t at = 0; at < bytes / count; at += line_bytes) {
        WEIR_UNROLL(stream, count) {
          const std::byte* line = data + stream * (bytes / count) + at;
          prefetch_streamed(line + prefetch_lead / count);
          seen |= L::bits_of(L::load(reinterpret_cast<const float*>(line)));
        }
      }
      asm volatile("" : : "m"(seen));
    });
  }

 private:
  static constexpr int strip_vectors = strip_rows / width;
  static constexpr int lane_vectors = virtual_lanes / width;
  static constexpr int tile_rows = 6;
  /// Three quarters of the registers hold sums.
  static constexpr int tile_strips = L::registers * 3 / 4 / tile_rows / strip_vectors;

  static Ints larger(Ints a, Ints b) { return a > b ? a : b; }
  static Floats add(Floats a, Floats b) { return a + b; }

  /// Runs step(at, partial) over the 16 virtual lanes, then folds them with `join`.
  template <class Join, class Step>
  [[gnu::always_inline]] static float reduce(int n, float start, Join join, const Step& step) {
    constexpr int vectors = lane_vectors;
    Floats lanes[vectors];
    WEIR_UNROLL(v, vectors) lanes[v] = L::splat(start);
    int i = 0;
    for (; i + virtual_lanes <= n; i += virtual_lanes) {
      WEIR_UNROLL(v, vectors) {
        lanes[v] = step(typename L::Whole{i + v * width}, lanes[v]);
      }
    }
    WEIR_UNROLL(v, vectors) {
      const int left = n - i - v * width;
      if (left > 0)
        lanes[v] = step(typename L::Part{n - left, left < width ? left : width}, lanes[v]);
    }
    return fold_lanes(lanes, join);
  }

  template <class Join>
  [[gnu::always_inline]] static float fold_lanes(Floats (&lanes)[lane_vectors], Join join) {
    WEIR_UNROLL(stage, __builtin_ctz(lane_vectors)) {
      const int half = lane_vectors / 2 >> stage;
      WEIR_UNROLL(v, half) lanes[v] = join(lanes[v], lanes[v + half]);
    }
    return fold<L>(lanes[0], join)[0];
  }

  template <int Rows, int Strips, class Element>
  [[gnu::noinline, gnu::flatten]] static void multiply_tile(const StripProduct<Element>& p, int row,
                                                            int strip) {
    constexpr int vectors = Strips * strip_vectors;
    const float* a = p.a + row * p.a_stride;
    const Element* b = p.b + strip * p.strip_stride;
    float* c = p.c + row * p.c_stride + strip * strip_rows;
    Floats sums[Rows][vectors];
    WEIR_UNROLL(r, Rows) {
      WEIR_UNROLL(v, vectors) {
        sums[r][v] = p.add ? L::load(c + r * p.c_stride + v * width) : L::splat(0);
      }
    }
    NextStrips<Element, Strips> next(p, row, Rows, strip, strip_rows * sizeof(Element), p.depth);
    for (int k = 0; k < p.depth; ++k, b += strip_rows) {
      next.step();
      Floats columns[vectors];
      WEIR_UNROLL(v, vectors)
        columns[v] = L::load(b + v / strip_vectors * p.strip_stride + v % strip_vectors * width);
      WEIR_UNROLL(r, Rows) {
        const Floats factor = L::splat(a[r * p.a_stride + k]);
        WEIR_UNROLL(v, vectors) sums[r][v] = L::fma(factor, columns[v], sums[r][v]);
      }
    }
    WEIR_UNROLL(r, Rows) {
      WEIR_UNROLL(v, vectors) L::store(c + r * p.c_stride + v * width, sums[r][v]);
    }
  }

  static void butterfly(Floats& first, Floats& second) {
    const Floats difference = first - second;
    first += second;
    second = difference;
  }

  /// The butterflies inside one vector. A product with ±1 is exact, so the fma rounds as a sum
  /// does.
  template <int Stride>
  [[gnu::always_inline]] static Floats rotate_lanes(Floats x) {
    if constexpr (Stride < width) {
      Floats signs{};
      WEIR_UNROLL(lane, width) {
        signs[lane] = lane & Stride ? -1.F : 1.F;
      }
      return rotate_lanes<2 * Stride>(L::fma(x, signs, L::template swap<Stride>(x)));
    }
    return x;
  }
};

}  // namespace weir::cpu
