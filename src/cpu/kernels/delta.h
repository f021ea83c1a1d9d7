// The delta rule, as DeltaStep has it. A block is two small matrix products around a short
// recurrence: three multiply-adds for each token and element of the state, which is written once.
#pragma once

#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {

template <class Lanes>
class DeltaKernel {
  using L = Lanewise<Lanes>;
  using Floats = typename L::Floats;
  static constexpr int width = L::width;

 public:
  [[gnu::flatten]] static void run(const DeltaRun& run) {
    const float* state = run.from;
    for (int t = 0, place = run.logged; t < run.tokens; place = 0) {
      const int count = run.tokens - t < delta_block - place ? run.tokens - t : delta_block - place;
      const int first = run.logged + t - place;  // The block's, among the keys and updates.
      const float* keys = run.keys + first * run.key_size;
      float* updates = run.updates + first * run.stride;

      alignas(line_bytes) float seen[2 * delta_block][slab_columns];
      const float* vectors[2 * delta_block];
      for (int i = 0; i < count; ++i) {
        vectors[i] = keys + (place + i) * run.key_size;
        if (run.queries) vectors[count + i] = run.queries + (t + i) * run.key_size;
      }
      for (int column = 0; column < slab_columns; column += tile_vectors * width) {
        for_tiles<tile_rows>(run.queries ? 2 * count : count, [&](int row, auto rows) {
          // The next slab follows this one in memory. The first tile asks for it.
          const std::size_t ahead = t == 0 && row == 0 ? run.key_size * slab_columns : 0;
          look<rows>(state + column, run.key_size, ahead, vectors + row, seen[row] + column);
        });
      }
      for (int i = 0; i < count; ++i, ++t, ++place) {
        recur(run.steps[t], place, seen[i], seen[count + i], updates, run.stride,
              run.queries ? run.out + t * run.stride : nullptr);
      }
      if (place < delta_block) return;
      commit(run, run.steps[t - 1], state, keys, updates);
      state = run.to;
    }
  }

 private:
  static constexpr int tile_vectors = width < 8 ? 4 : 2;
  static constexpr int tile_rows = L::registers == 32 && tile_vectors == 2 ? 8 : 6;

  /// out[r] = Sᵀ vectors[r], for some columns.
  template <int Rows>
  [[gnu::noinline, gnu::flatten]] static void look(const float* state, int size, std::size_t ahead,
                                                   const float* const* vectors, float* out) {
    Floats sums[Rows][tile_vectors];
    const float* rows[Rows];
    WEIR_UNROLL(r, Rows) {
      rows[r] = vectors[r];
      WEIR_UNROLL(v, tile_vectors) sums[r][v] = L::splat(0);
    }
    for (int i = 0; i < size; ++i, state += slab_columns) {
      Floats columns[tile_vectors];
      WEIR_UNROLL(v, tile_vectors) {
        if (v * width % strip_rows == 0) prefetch_streamed(state + ahead + v * width);
        columns[v] = L::load(state + v * width);
      }
      WEIR_UNROLL(r, Rows) {
        const Floats factor = L::splat(rows[r][i]);
        WEIR_UNROLL(v, tile_vectors) sums[r][v] = L::fma(factor, columns[v], sums[r][v]);
      }
    }
    WEIR_UNROLL(r, Rows) {
      WEIR_UNROLL(v, tile_vectors) L::store(out + r * slab_columns + v * width, sums[r][v]);
    }
  }

  static void recur(const DeltaStep& step, int place, const float* by_key, const float* by_query,
                    float* updates, std::size_t stride, float* out) {
    constexpr int vectors = slab_columns / width;
    Floats recalled[vectors], read[vectors];
    WEIR_UNROLL(v, vectors) {
      recalled[v] = L::load(by_key + v * width) * step.kept;
      read[v] = out ? L::load(by_query + v * width) * step.kept : L::splat(0);
    }
    for (int j = 0; j < place; ++j, updates += stride) {
      WEIR_UNROLL(v, vectors) {
        const Floats update = L::load(updates + v * width);
        recalled[v] = L::fma(L::splat(step.recall[j]), update, recalled[v]);
        read[v] = L::fma(L::splat(step.read[j]), update, read[v]);
      }
    }
    WEIR_UNROLL(v, vectors) {
      const Floats update = step.beta * (L::load(updates + v * width) - recalled[v]);
      L::store(updates + v * width, update);
      if (out) L::store(out + v * width, L::fma(L::splat(step.read[place]), update, read[v]));
    }
  }

  [[gnu::noinline, gnu::flatten]] static void commit(const DeltaRun& run, const DeltaStep& last,
                                                     const float* state, const float* keys,
                                                     const float* updates) {
    constexpr int vectors = L::registers / 16;
    constexpr int chains = 4 / vectors;  // Rows of the state at once, as a sum is slow to finish.
    const int size = run.key_size;
    float* const to = run.to;
    const Floats kept = L::splat(last.kept);
    for (int column = 0; column < slab_columns; column += vectors * width) {
      Floats faded[delta_block][vectors];
      WEIR_UNROLL(j, delta_block) {
        WEIR_UNROLL(v, vectors)
          faded[j][v] = L::load(updates + j * run.stride + column + v * width) * last.decays[j];
      }
      const auto update = [&](int first, auto rows) {
        const auto at = [=](int r, int v) {
          return (first + r) * slab_columns + column + v * width;
        };
        Floats sums[rows][vectors];
        WEIR_UNROLL(r, rows) {
          WEIR_UNROLL(v, vectors) sums[r][v] = kept * L::load(state + at(r, v));
        }
        WEIR_UNROLL(j, delta_block) {
          WEIR_UNROLL(r, rows) {
            const Floats key = L::splat(keys[j * size + first + r]);
            WEIR_UNROLL(v, vectors) sums[r][v] = L::fma(key, faded[j][v], sums[r][v]);
          }
        }
        WEIR_UNROLL(r, rows) {
          WEIR_UNROLL(v, vectors) L::store(to + at(r, v), sums[r][v]);
        }
      };
      int i = 0;
      for (; i + chains <= size; i += chains) update(i, std::integral_constant<int, chains>{});
      for (; i < size; ++i) update(i, std::integral_constant<int, 1>{});
    }
  }
};

}  // namespace weir::cpu
