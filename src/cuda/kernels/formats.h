// One slice of weights, from memory to the tensor cores. product_args.h has the layouts.
//
// A format has `fetch`, which only starts the loads of a slice; `unpack`, which makes it a factor
// for the tensor cores; `accumulate`, which multiplies a panel's two factors with N runs of eight
// tokens; and `row_scales`, for a tile's rows g and g + 8. `inputs(token)` is a token's block of
// activations.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"

namespace weir::cuda::kernels {

template <int Bits>
struct RotatedFormat {
  using Sum = int;
  static constexpr Arithmetic arithmetic = Arithmetic::int8;
  static constexpr int slices_ahead = 8 / Bits;  ///< In a narrow kernel.
  static constexpr int tile_bytes = rotated_tile_bytes(Bits);

  struct Slice {
    Words<4> codes[Bits / 4];
    Word scales;
  };

  struct Factor {
    Words<4> groups[2];
    Word scales;
  };

  WEIR_DEVICE Slice fetch(const std::byte* tile, int index) const {
    Slice slice;
#pragma unroll
    for (int i = 0; i < Bits / 4; ++i) {
      slice.codes[i] = load_weights(as<Words<4>>(tile + index * slice_bytes(Bits)) + i * warp_size +
                                    lane_index());
    }
    slice.scales = load_weights(group_scales(tile) + index * 8 + lane_g());
    return slice;
  }

  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    return {{group_of(slice, 0), group_of(slice, 1)}, slice.scales};
  }

  WEIR_DEVICE Floats<2> row_scales(const std::byte* tile) const {
    const float* scales = as<float>(group_scales(tile) + block_slices * 8) + 2 * lane_g();
    return {{load_weights(scales), load_weights(scales + 1)}};
  }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(int (&sums)[panel_tiles][N][4], const Factor (&weights)[panel_tiles],
                              int index, const Inputs& inputs) const {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Words<4> x =
          load(as<Words<4>>(inputs(8 * n + lane_g()) + index * slice_columns) + lane_t());
#pragma unroll
      for (int part = 0; part < 2 * panel_tiles; ++part) {
        const int tile = part / 2;
        const int group = part % 2;
        int dots[4] = {};
        mma_i8(dots, weights[tile].groups[group], x[2 * group], x[2 * group + 1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int shift = 16 * group + i / 2 * 8;
          sums[tile][n][i] += dots[i] * static_cast<std::int8_t>(weights[tile].scales >> shift);
        }
      }
    }
  }

 private:
  static WEIR_DEVICE const Word* group_scales(const std::byte* tile) {
    return as<Word>(tile + block_slices * slice_bytes(Bits));
  }

  /// A nibble at the top of its byte is 16 times its code, which the block's scale makes up for.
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

/// A slice of 16-bit floats: a left factor for every four of a lane's columns.
struct HalfFactor {
  Words<4> steps[4];
};

/// With the activations from byte `offset` of each token's block on.
template <Arithmetic Kind, int N, class Inputs>
WEIR_DEVICE void accumulate_halves(float (&sums)[panel_tiles][N][4],
                                   const HalfFactor (&weights)[panel_tiles], int offset,
                                   const Inputs& inputs) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Words<4> x =
          load(as<Words<4>>(inputs(8 * n + lane_g()) + offset) + 2 * lane_t() + half);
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

WEIR_DEVICE HalfFactor fetch_bf16(const std::byte* slice) {
  HalfFactor factor;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    factor.steps[i] = load_weights(as<Words<4>>(slice) + i * warp_size + lane_index());
  }
  return factor;
}

struct Bf16Format {
  using Sum = float;
  static constexpr Arithmetic arithmetic = Arithmetic::bf16;
  static constexpr int slices_ahead = 1;
  static constexpr int tile_bytes = block_slices * slice_bytes(16);

  using Slice = HalfFactor;
  using Factor = HalfFactor;

  WEIR_DEVICE Slice fetch(const std::byte* tile, int index) const {
    return fetch_bf16(tile + index * slice_bytes(16));
  }

  WEIR_DEVICE Factor unpack(const Slice& slice) const { return slice; }
  WEIR_DEVICE Floats<2> row_scales(const std::byte*) const { return {{1, 1}}; }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(float (&sums)[panel_tiles][N][4],
                              const Factor (&weights)[panel_tiles], int index,
                              const Inputs& inputs) const {
    accumulate_halves<arithmetic>(sums, weights, 2 * index * slice_columns, inputs);
  }
};

/// Leaves out the products of terms that are too small for an f32 to show.
struct SplitFormat {
  using Sum = float;
  static constexpr Arithmetic arithmetic = Arithmetic::split;
  static constexpr int slices_ahead = 1;

  using Slice = const std::byte*;
  using Factor = Slice;

  WEIR_DEVICE Slice fetch(const std::byte* tile, int index) const {
    return tile + index * slice_bytes(bits);
  }

  WEIR_DEVICE Factor unpack(Slice slice) const { return slice; }
  WEIR_DEVICE Floats<2> row_scales(const std::byte*) const { return {{1, 1}}; }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(float (&sums)[panel_tiles][N][4], const Factor (&slices)[panel_tiles],
                              int index, const Inputs& inputs) const {
#pragma unroll 1
    for (int term = bits / 16 - 1; term >= 0; --term) {
      const HalfFactor weights[] = {fetch_bf16(slices[0] + term * slice_bytes(16)),
                                    fetch_bf16(slices[1] + term * slice_bytes(16))};
#pragma unroll 1
      for (int other = 2 - term; other >= 0; --other) {
        accumulate_halves<arithmetic>(sums, weights,
                                      2 * (other * block_columns + index * slice_columns), inputs);
      }
    }
  }

  int bits;
  int tile_bytes;
};

/// Every imported format. Its branches go the same way in all of a block's threads.
struct CodedFormat {
  using Sum = float;
  static constexpr Arithmetic arithmetic = Arithmetic::f16;
  static constexpr int slices_ahead = 1;

  struct Slice {
    Words<4> major;  ///< The plane of 4 bits, or at 8 bits, the first row.
    Words<4> minor;  ///< The planes of 2 bits and of 1, or the second row.
    Word scales[2];
    Word offsets;
    Half sub_scales;
    Half sub_offsets;
  };

  using Factor = HalfFactor;

  WEIR_DEVICE Slice fetch(const std::byte* tile, int index) const {
    const int lane = lane_index();
    const std::byte* planes = tile + index * slice_bytes(bits);
    Slice slice{};
    if (bits >= 4) slice.major = load_weights(as<Words<4>>(planes) + lane);
    if (bits == 8) slice.minor = load_weights(as<Words<4>>(planes) + warp_size + lane);
    if (bits & 2) {
      const Words<2> plane = load_weights(as<Words<2>>(planes + slice_bytes(bits & 4)) + lane);
      slice.minor[0] = plane[0];
      slice.minor[1] = plane[1];
    }
    if (bits & 1) slice.minor[2] = load_weights(as<Word>(planes + slice_bytes(bits & 6)) + lane);

    const int column = index * slice_columns + 16 * lane_t();
    const int span = (column >> codes.span_shift) * 8 + lane_g();
    const int group = (column >> codes.group_shift) * 8 + lane_g();
    const bool wide = is(codes.scale_type, FloatType::f32);
    const Word* scales = as<Word>(tile + codes.scales) + (wide ? 2 * span : span);
    slice.scales[0] = load_weights(scales);
    if (wide) slice.scales[1] = load_weights(scales + 1);
    if (codes.offsets) slice.offsets = load_weights(as<Word>(tile + codes.offsets) + span);
    if (codes.sub_scales)
      slice.sub_scales = load_weights(as<Half>(tile + codes.sub_scales) + group);
    if (codes.sub_offsets) {
      slice.sub_offsets = load_weights(as<Half>(tile + codes.sub_offsets) + group);
    }
    return slice;
  }

  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    Factor factor;
    decode(factor.steps, slice);
    return factor;
  }

  WEIR_DEVICE Floats<2> row_scales(const std::byte*) const {
    const float inverse = from_bits(0x7F000000 - bits_of(codes.gain));
    return {{inverse, inverse}};
  }

  template <int N, class Inputs>
  WEIR_DEVICE void accumulate(float (&sums)[panel_tiles][N][4],
                              const Factor (&weights)[panel_tiles], int index,
                              const Inputs& inputs) const {
    accumulate_halves<arithmetic>(sums, weights, 2 * index * slice_columns, inputs);
  }

  int bits;
  int tile_bytes;
  const Codes& codes;

 private:
  template <class Enum>
  static WEIR_DEVICE bool is(std::uint8_t field, Enum value) {
    return field == static_cast<std::uint8_t>(value);
  }

  /// The E4M3 floats at the top of a word's halves, as f16s of a 256th of their values.
  static WEIR_DEVICE Word from_e4m3(Word pair) {
    return (pair & 0x80008000) | (pair & 0x7F007F00) >> 1;
  }

  /// Four nibbles' entries of the table.
  WEIR_DEVICE Word look_up(Word nibbles) const {
    return permute(permute(codes.table[0], codes.table[1], nibbles & 0x7777),
                   permute(codes.table[2], codes.table[3], nibbles & 0x7777),
                   0x3210 | (nibbles & 0x8888) >> 1);
  }

  /// A byte for each of the lane's codes, or for its level if there is a table.
  WEIR_DEVICE void spread(Word (&bytes)[8], const Slice& slice) const {
    if (bits == 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) bytes[i] = i < 4 ? slice.major[i % 4] : slice.minor[i % 4];
      return;
    }
    Words<4> low = slice.major;
    Words<4> high{};
    if (bits != 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Word rest = (slice.minor[i / 2] >> i % 2 * 2 & 0x33333333) |
                          (slice.minor[2] >> i & 0x11111111) << (bits & 2);
        low[i] = bits < 4 ? rest : low[i];
        high[i] = bits < 4 ? 0 : rest;
      }
    }
    if (is(codes.levels, Coding::Levels::table)) {
#pragma unroll
      for (int i = 0; i < 8; ++i) bytes[i] = look_up(low[i / 2] >> i % 2 * 16);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        bytes[2 * i] = (low[i] & 0x0F0F0F0F) | (high[i] << 4 & 0xF0F0F0F0);
        bytes[2 * i + 1] = (low[i] >> 4 & 0x0F0F0F0F) | (high[i] & 0xF0F0F0F0);
      }
    }
  }

  /// For one of the lane's rows, weight = level · [0] + [1].
  WEIR_DEVICE Floats<2> line_of(const Slice& slice, int row) const {
    const auto half = static_cast<Half>(slice.scales[0] >> 16 * row);
    float step = is(codes.scale_type, FloatType::f32)   ? from_bits(slice.scales[row])
                 : is(codes.scale_type, FloatType::f16) ? from_f16(half)
                                                        : from_bits(Word{half} << 16);
    step *= codes.gain;
    float offset = from_f16(static_cast<Half>(slice.offsets >> 16 * row));
    offset *= is(codes.offset, Coding::Offset::zero_point) ? step : codes.gain;

    const Word sub = slice.sub_scales >> 8 * row & 0xFF;
    if (is(codes.sub_scale, Coding::SubScale::int8)) {
      step *= static_cast<std::int8_t>(sub);
    } else if (is(codes.sub_scale, Coding::SubScale::uint4)) {
      step *= sub & 15;
      offset *= sub >> 4;
    } else if (codes.sub_scales) {
      step *= 256 * from_f16(static_cast<Half>(from_e4m3(sub << 8)));
    }
    if (codes.sub_offsets) offset *= slice.sub_offsets >> 8 * row & 0xFF;
    return {{is(codes.levels, Coding::Levels::e4m3) ? 256 * step : step, -offset}};
  }

  WEIR_DEVICE void decode(Words<4> (&steps)[4], const Slice& slice) const {
    Word bytes[8];
    spread(bytes, slice);
    if (is(codes.levels, Coding::Levels::e4m3)) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        steps[i % 4][i / 4] = from_e4m3(permute(bytes[i], 0, 0x1404));
        steps[i % 4][i / 4 + 2] = from_e4m3(permute(bytes[i], 0, 0x3424));
      }
    } else {
      // A byte under 0x64 is an f16 of 1024 more than it.
      const Word zero = pack_f16(1024 + codes.zero, 1024 + codes.zero);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        steps[i % 4][i / 4] = subtract_f16(permute(bytes[i], 0x64, 0x4140), zero);
        steps[i % 4][i / 4 + 2] = subtract_f16(permute(bytes[i], 0x64, 0x4342), zero);
      }
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Floats<2> line = line_of(slice, row);
      const Word step = pack_f16(line[0], line[0]);
      const Word offset = pack_f16(line[1], line[1]);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        Word& pair = steps[i / 2][row + i % 2 * 2];
        pair = fma_f16(pair, step, offset);
      }
    }
  }
};

}  // namespace weir::cuda::kernels
