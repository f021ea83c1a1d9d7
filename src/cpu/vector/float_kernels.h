// The float kernels for any vector width. Beyond what Lanewise needs, `Lanes` has the number of
// `registers`, loads of F16, BF16, SmallE4M3 and bytes, and swap<N>, which exchanges lanes i and i
// ^ N.
#pragma once

#include "cpu/kernels/braid.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/vector/unroll.h"

namespace weir::cpu {

template <class Lanes>
class VectorFloatKernels {
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;
  static constexpr int width = L::width;
  static constexpr float infinity = __builtin_huge_valf();

 public:
  [[gnu::flatten]] static float sum_of_squares(const float* x, int n) {
    return reduce(n, 0, add, [=](auto at, Floats sum) { return L::fma(at(x), at(x), sum); });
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

  template <class Element>
  [[gnu::flatten]] static void multiply(const StripProduct<Element>& p) {
    // With few rows, take more strips at once, to have enough sums in flight.
    if constexpr (tile_strips == 1) {
      if (p.rows <= 2) return multiply_strips<2, 2>(p, 0);
    }
    multiply_strips<tile_rows, tile_strips>(p, 0);
  }

  /// One pass over the state for each token: it applies this token's update, reads out with this
  /// token's query, and recalls with the next token's key.
  [[gnu::flatten]] static void delta_rule(const DeltaRun& run) {
    constexpr int vectors = slab_columns / width;
    Floats recalled[vectors]{};
    for (int i = 0; i < run.key_size; ++i) {
      WEIR_UNROLL(v, vectors) {
        const Floats state = L::load(run.from + i * slab_columns + v * width);
        recalled[v] = L::fma(state, L::splat(run.k[i]), recalled[v]);
      }
    }
    const int size = run.key_size;
    float* const to = run.to;
    for (int t = 0; t < run.tokens; ++t) {
      const float* from = t == 0 ? run.from : to;
      const float* q = run.q + t * size;
      const float* k = run.k + t * size;
      float* values = run.values + t * run.stride;
      const Floats decay = L::splat(run.decay[t]);
      Floats update[vectors];
      Floats out[vectors]{};
      WEIR_UNROLL(v, vectors) {
        update[v] = run.beta[t] * (L::load(values + v * width) - decay * recalled[v]);
        recalled[v] = L::splat(0);
      }
      const auto pass = [&](auto is_last) {
        for (int i = 0; i < size; ++i) {
          const Floats key = L::splat(k[i]);
          const Floats query = L::splat(q[i]);
          const Floats next_key = is_last ? key : L::splat(k[size + i]);
          if constexpr (is_last) {  // The next slab follows this one in memory.
            prefetch_streamed(run.from + (size + i) * slab_columns);
            prefetch_streamed(run.from + (size + i) * slab_columns + 16);
          }
          WEIR_UNROLL(v, vectors) {
            const int at = i * slab_columns + v * width;
            const Floats state = L::fma(key, update[v], decay * L::load(from + at));
            L::store(to + at, state);
            out[v] = L::fma(state, query, out[v]);
            if constexpr (!is_last) recalled[v] = L::fma(state, next_key, recalled[v]);
          }
        }
      };
      t + 1 < run.tokens ? pass(std::false_type{}) : pass(std::true_type{});
      WEIR_UNROLL(v, vectors) L::store(values + v * width, out[v]);
    }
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

  [[gnu::flatten]] static void read_probe(const std::byte* data, std::size_t bytes) {
    typename L::Ints seen{};
    const Braid braid(data, bytes / Braid::strands);
    for (int round = 0; round < static_cast<int>(bytes / Braid::round_bytes); ++round) {
      WEIR_UNROLL(strand, Braid::strands) {
        const std::byte* line = braid.line(round, strand);
        Braid::prefetch_after(line);
        WEIR_UNROLL(v, strip_vectors)
          seen |= L::bits_of(L::load(reinterpret_cast<const float*>(line) + v * width));
      }
    }
    asm volatile("" : : "m"(seen));
  }

 private:
  static constexpr int strip_vectors = strip_rows / width;
  static constexpr int tile_rows = 6;
  /// Three quarters of the registers hold sums.
  static constexpr int tile_strips = L::registers * 3 / 4 / tile_rows / strip_vectors;

  static Floats add(Floats a, Floats b) { return a + b; }

  /// Runs step(at, partial) over the 16 virtual lanes, then folds them with `join`.
  template <class Join, class Step>
  [[gnu::always_inline]] static float reduce(int n, float start, Join join, const Step& step) {
    constexpr int vectors = virtual_lanes / width;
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
    unroll<__builtin_ctz(virtual_lanes)>([&](auto stage) {
      constexpr int half = virtual_lanes / 2 >> stage;
      if constexpr (half >= width) {
        WEIR_UNROLL(v, half / width) lanes[v] = join(lanes[v], lanes[v + half / width]);
      } else {
        lanes[0] = join(lanes[0], L::template swap<half>(lanes[0]));
      }
    });
    return lanes[0][0];
  }

  /// Takes `Strips` at a time from `strip` on, and what is left in smaller tiles.
  template <int MostRows, int Strips, class Element>
  static void multiply_strips(const StripProduct<Element>& p, int strip) {
    for (; strip + Strips <= p.strips; strip += Strips) {
      for_tiles<MostRows>(p.rows,
                          [&](int row, auto rows) { multiply_tile<rows, Strips>(p, row, strip); });
    }
    if constexpr (Strips > 1) multiply_strips<MostRows, Strips / 2>(p, strip);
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
        sums[r][v] =
            p.keep ? L::load(c + r * p.c_stride + v * width) * p.keep[row + r] : L::splat(0);
      }
    }
    for (int k = 0; k < p.depth; ++k, b += strip_rows) {
      Floats columns[vectors];
      WEIR_UNROLL(v, vectors) {
        const Element* at = b + v / strip_vectors * p.strip_stride + v % strip_vectors * width;
        if (v % strip_vectors == 0) prefetch_streamed(at + Strips * p.strip_stride);
        columns[v] = L::load(at);
      }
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
