// Packed weights as a plain matrix of bf16, which cuBLASLt can read. A warp takes one tile.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/formats.h"

namespace weir::cuda::kernels {

/// Eight neighbours in one of a lane's rows, before that row's scale. A lane has two such runs in
/// each row of a slice. Returns the first one's column there.
template <class Format>
WEIR_DEVICE int read_run(float (&x)[8], const typename Format::Factor& factor, int row, int run) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if constexpr (Format::arithmetic == Arithmetic::int8) {
      const auto code = static_cast<std::int8_t>(factor.groups[run][row + i / 4 * 2] >> i % 4 * 8);
      x[i] = code * static_cast<std::int8_t>(factor.scales >> (16 * run + 8 * row));
    } else {
      const auto half =
          static_cast<Half>(factor.steps[2 * run + i / 4][row + (i & 2)] >> i % 2 * 16);
      x[i] = Format::arithmetic == Arithmetic::f16 ? from_f16(half) : from_bits(Word{half} << 16);
    }
  }
  return Format::arithmetic == Arithmetic::int8 ? group_columns * run + 8 * lane_t()
                                                : 16 * lane_t() + 8 * run;
}

template <class Format>
WEIR_DEVICE void unpack_tile(const UnpackArgs& args, const Format& format, int index) {
  const int blocks = divide_up(args.weights.columns, block_columns);
  const std::size_t width = std::size_t{block_columns} * blocks;
  const int top = index / panel_tiles / blocks * panel_rows + index % panel_tiles * tile_rows;
  Half* out = args.out + (top + lane_g()) * width + index / panel_tiles % blocks * block_columns;
  const std::byte* tile = args.weights.data + static_cast<std::size_t>(index) * format.tile_bytes;
  const Floats<2> scales = format.row_scales(tile);
#pragma unroll 2
  for (int slice = 0; slice < block_slices; ++slice) {
    const typename Format::Factor factor = format.unpack(format.fetch(tile, slice));
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int row = part / 2;
      float x[8];
      const int column = slice * slice_columns + read_run<Format>(x, factor, row, part % 2);
      Words<4> pairs;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = pack_bf16(x[2 * i] * scales[row], x[2 * i + 1] * scales[row]);
      }
      store(as<Words<4>>(out + 8 * row * width + column), pairs);
    }
  }
}

WEIR_DEVICE void unpack(const UnpackArgs& args) {
  await_inputs();
  const Weights& weights = args.weights;
  const int index = block_index() * product_warps + warp_index();
  if (index >= args.tiles) return;
  if (weights.arithmetic == Arithmetic::f16) {
    unpack_tile(args, CodedFormat{weights.bits, weights.tile_bytes, weights.codes}, index);
  } else if (weights.arithmetic == Arithmetic::bf16) {
    unpack_tile(args, Bf16Format(), index);
  } else if (weights.bits == 4) {
    unpack_tile(args, RotatedFormat<4>(), index);
  } else {
    unpack_tile(args, RotatedFormat<8>(), index);
  }
}

}  // namespace weir::cuda::kernels
