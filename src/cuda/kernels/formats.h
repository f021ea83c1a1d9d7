// One slice of weights, from memory to the tensor cores. weights.h has the layouts.
//
// A format has `fetch`, which only starts the loads of a slice of a tile; `unpack`, which makes it
// a factor for the tensor cores; and `accumulate`, which multiplies a panel's two factors with N
// runs of eight tokens. `inputs(n)` is the block of activations of token g of run n.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"

namespace weir::cuda::kernels {

/// A tile's bytes, in shared memory or in the weights themselves.
template <bool Shared>
struct Tile {
  /// Of the array of T that begins at byte `first`.
  template <class T>
  WEIR_DEVICE T get(int first, int index) const {
    if constexpr (Shared) {
      return load(as<T>(bytes + first) + index);
    } else {
      return load_weights(as<T>(bytes + first) + index);
    }
  }

  const std::byte* bytes;
};

/// A slice of bytes: a left factor for each group.
struct ByteFactor {
  Words<4> steps[2];
};

/// A slice of 16-bit floats: a left factor for every four of a lane's columns.
struct HalfFactor {
  Words<4> steps[4];
};

template <class Inputs>
WEIR_DEVICE Words<4> input_piece(const Inputs& inputs, int n, int first) {
  return load(as<Words<4>>(inputs(n) + first) + lane_t());
}

/// With the activations from byte `first` of each token's block on.
template <Arithmetic Kind, int N, class Inputs>
WEIR_DEVICE void accumulate_halves(float (&sums)[panel_tiles][N][4],
                                   const HalfFactor (&weights)[panel_tiles], int first,
                                   const Inputs& inputs) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Words<4> x = input_piece(inputs, n, first + half * slice_columns);
#pragma unroll
      for (int part = 0; part < 2 * panel_tiles; ++part) {
        const int tile = part % 2;
        const int step = part / 2;
        const Words<4>& a = weights[tile].steps[2 * half + step];
        if constexpr (Kind == Arithmetic::f16) {
          mma_f16(sums[tile][n], a, x[2 * step], x[2 * step + 1]);
        } else {
          mma_bf16(sums[tile][n], a, x[2 * step], x[2 * step + 1]);
        }
      }
    }
  }
}

/// What most formats have in common.
template <Arithmetic Kind>
struct BasicFormat {
  using Sum = std::conditional_t<Kind == Arithmetic::int8, int, float>;
  static constexpr Arithmetic arithmetic = Kind;
  static constexpr float gain = 1;  ///< What `unpack` multiplies the weights by.

  /// What `unpack` has left out, for the lane's two rows.
  template <class Memory>
  WEIR_DEVICE Floats<2> block_scales(Memory) const {
    return {{1, 1}};
  }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(float (&sums)[panel_tiles][N][4],
                              const HalfFactor (&weights)[panel_tiles], int index,
                              const Inputs& inputs) const {
    accumulate_halves<Kind>(sums, weights, 2 * index * slice_columns, inputs);
  }
};

/// How q4 and q8 are stored.
template <int Bits>
struct RotatedSlice {
  static constexpr int group_scales = block_slices * slice_bytes(Bits);
  static constexpr int block_scales = group_scales + tile_rows * block_groups;

  RotatedSlice() = default;

  template <class Memory>
  WEIR_DEVICE RotatedSlice(Memory tile, int index)
      : scales(tile.template get<Word>(group_scales, index * 8 + lane_g())),
        block(tile.template get<Floats<2>>(block_scales, lane_g())) {
#pragma unroll
    for (int i = 0; i < Bits / 4; ++i) {
      codes[i] =
          tile.template get<Words<4>>(index * slice_bytes(Bits), i * warp_size + lane_index());
    }
  }

  Words<4> codes[Bits / 4];
  Word scales;
  Floats<2> block;
};

/// What the formats that read them have in common.
template <int Bits, Arithmetic Kind>
struct StoredRotated : BasicFormat<Kind> {
  using Slice = RotatedSlice<Bits>;
  static constexpr int tile_bytes = rotated_tile_bytes(Bits);

  template <class Memory>
  WEIR_DEVICE Slice fetch(Memory tile, int index) const {
    return {tile, index};
  }
};

WEIR_DEVICE int group_scale(Word scales, int group, int row) {
  return signed_byte(scales, 2 * group + row);
}

/// q4 and q8 with the processor's arithmetic: each group's sum is multiplied by its scale.
template <int Bits>
struct RotatedFormat : StoredRotated<Bits, Arithmetic::int8> {
  using Slice = RotatedSlice<Bits>;
  /// A nibble is used at the top of its byte.
  static constexpr float gain = Bits == 4 ? 16 : 1;

  struct Factor : ByteFactor {
    Word scales;
  };

  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    return {{{group_of(slice, 0), group_of(slice, 1)}}, slice.scales};
  }

  template <class Memory>
  WEIR_DEVICE Floats<2> block_scales(Memory tile) const {
    return tile.template get<Floats<2>>(Slice::block_scales, lane_g());
  }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(int (&sums)[panel_tiles][N][4], const Factor (&weights)[panel_tiles],
                              int index, const Inputs& inputs) const {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      // The branch also keeps the compiler from starting more products than it has registers for.
      if (N > 1 && n == N / 2 && tokens <= 8 * n) break;
      const Words<4> x = input_piece(inputs, n, index * slice_columns);
#pragma unroll
      for (int part = 0; part < 2 * panel_tiles; ++part) {
        const int tile = part / 2;
        const int group = part % 2;
        int dots[4] = {};
        mma_i8(dots, weights[tile].steps[group], x[2 * group], x[2 * group + 1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[tile][n][i] += dots[i] * group_scale(weights[tile].scales, group, i / 2);
        }
      }
    }
  }

  int tokens;  ///< Of the task.

 private:
  static WEIR_DEVICE Words<4> group_of(const Slice& slice, int group) {
    if constexpr (Bits == 8) {
      return slice.codes[group];
    } else {
      constexpr Word top = 0xF0F0F0F0;
      const Word upper = slice.codes[0][2 * group];
      const Word lower = slice.codes[0][2 * group + 1];
      return {{upper << 4 & top, lower << 4 & top, upper & top, lower & top}};
    }
  }
};

/// q4 for the warpgroup kernels: each code is multiplied by its scales and rounded to a byte, so
/// that the tensor cores can add up a whole row unaided. That rounding is far finer than q4's own.
struct FoldedFormat : StoredRotated<4, Arithmetic::int8> {
  using Factor = ByteFactor;

  /// Two codes at a time, in the halves of a word, with eight bits after the point.
  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    Factor factor;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int group = part / 2;
      const int row = part % 2;
      const Word block = round_to_int(slice.block[row] * 0x1p16F);
      const Word step = static_cast<int>(group_scale(slice.scales, group, row) * block + 128) >> 8;
      const Word start = 0x00800080 - step * 0x00080008;
      const auto scaled = [&](int shift) {
        return ((slice.codes[0][part] >> shift & 0x000F000F) ^ 0x00080008) * step + start;
      };
      factor.steps[group][row] = permute(scaled(0), scaled(8), 0x7351);
      factor.steps[group][row + 2] = permute(scaled(4), scaled(12), 0x7351);
    }
    return factor;
  }
};

/// q8 for the warpgroup kernels. A second rounding to bytes would double its error, so it is f16.
struct WidenedFormat : StoredRotated<8, Arithmetic::f16> {
  using Factor = HalfFactor;
  static constexpr float stretch = 0x1p15F;
  static constexpr float gain = stretch * Codes::level_unit;

  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    Factor factor;
#pragma unroll
    for (int group = 0; group < 2; ++group) {
      const auto step_of = [&](int row) {
        return group_scale(slice.scales, group, row) * (slice.block[row] * stretch);
      };
      const Word steps = pack_f16(step_of(0), step_of(1));
      const Word starts = multiply_f16(steps, 0x80808080);  // Times -128.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Word bytes = slice.codes[group][i] ^ 0x80808080;
        const Word step = i % 2 ? repeat_half<1>(steps) : repeat_half<0>(steps);
        const Word start = i % 2 ? repeat_half<1>(starts) : repeat_half<0>(starts);
        Words<4>& out = factor.steps[2 * group + i / 2];
        out[i % 2] = fma_f16(permute(bytes, 0, 0x4140), step, start);
        out[i % 2 + 2] = fma_f16(permute(bytes, 0, 0x4342), step, start);
      }
    }
    return factor;
  }
};

/// Rows of bf16. The tile is where its first row's block begins.
struct Bf16Format : BasicFormat<Arithmetic::bf16> {
  using Slice = HalfFactor;
  using Factor = HalfFactor;

  template <class Memory>
  WEIR_DEVICE Slice fetch(Memory tile, int index) const {
    Slice slice;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = i / 2;
      const int half = i % 2;
      const auto words = tile.template get<Words<4>>((2 * lane_g() + row) * row_bytes,
                                                     8 * index + 4 * half + lane_t());
#pragma unroll
      for (int j = 0; j < 4; ++j) slice.steps[2 * half + j / 2][row + j % 2 * 2] = words[j];
    }
    return slice;
  }

  WEIR_DEVICE Factor unpack(const Slice& slice) const { return slice; }

  int row_bytes;
};

/// Leaves out the products of terms that are too small for an f32 to show.
struct SplitFormat : BasicFormat<Arithmetic::split> {
  using Slice = const std::byte*;
  using Factor = Slice;

  template <class Memory>
  WEIR_DEVICE Slice fetch(Memory tile, int index) const {
    return tile.bytes + 2 * index * slice_columns;
  }

  WEIR_DEVICE Factor unpack(Slice slice) const { return slice; }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(float (&sums)[panel_tiles][N][4], const Factor (&slices)[panel_tiles],
                              int index, const Inputs& inputs) const {
    const Bf16Format rows{{}, row_bytes};
#pragma unroll 1
    for (int term = terms - 1; term >= 0; --term) {
      const HalfFactor weights[] = {rows.fetch(Tile<false>{slices[0] + term * term_bytes}, 0),
                                    rows.fetch(Tile<false>{slices[1] + term * term_bytes}, 0)};
#pragma unroll 1
      for (int other = 2 - term; other >= 0; --other) {
        accumulate_halves<arithmetic>(sums, weights,
                                      2 * (other * block_columns + index * slice_columns), inputs);
      }
    }
  }

  int row_bytes;
  int term_bytes;
  int terms;
};

}  // namespace weir::cuda::kernels
