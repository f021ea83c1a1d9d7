// Activations, from f32 to what a product reads, with the norm or the gate before it. A warp takes
// one block of one row, and a lane eight columns.
#pragma once

#include "base/integers.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/product_args.h"

namespace weir::cuda::kernels {

/// Eight of a row's `width` values, and zeros past its end.
WEIR_DEVICE void load_eight(float (&x)[8], const float* row, int first, int width,
                            const std::int32_t* order = nullptr) {
  if (!order && first + 8 <= width && reinterpret_cast<std::uintptr_t>(row) % 16 == 0) {
    const Floats<4> halves[] = {load(as<Floats<4>>(row + first)),
                                load(as<Floats<4>>(row + first + 4))};
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = halves[i / 4][i % 4];
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int column = first + i;
    x[i] = column < width ? load(row + (order ? load(order + column) : column)) : 0;
  }
}

WEIR_DEVICE float norm_factor(const float* row, int width, float epsilon) {
  float squares = 0;
  for (int first = 8 * thread_index(); first < width; first += 8 * product_warps * warp_size) {
    float x[8];
    load_eight(x, row, first, width);
#pragma unroll
    for (const float value : x) squares = fmaf(value, value, squares);
  }
  squares = fold_block<Fold::sum>(squares, shared_memory<EncodeShared>().room);
  return 1 / sqrtf(squares / width + epsilon);
}

WEIR_DEVICE float largest_in_block(const float (&x)[8]) {
  Word largest = 0;
#pragma unroll
  for (const float value : x) largest = greater(largest, magnitude(value));
  return from_bits(fold_lanes<Fold::largest>(largest));
}

/// The Hadamard transform that q4 and q8 were rounded after, of a block with this many columns.
WEIR_DEVICE void rotate_block(float (&x)[8], int columns) {
#pragma unroll
  for (int stride = 1; stride < 8; stride *= 2) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i & stride) continue;
      const float difference = x[i] - x[i | stride];
      x[i] += x[i | stride];
      x[i | stride] = difference;
    }
  }
  for (int mask = 1; 8 * mask < rotation_size(round_up(columns, rotation_columns)); mask *= 2) {
#pragma unroll
    for (float& value : x) value = butterfly(value, mask);
  }
}

// Each of these writes a block's values, and returns their scale.

WEIR_DEVICE float encode_int8(const float (&x)[8], std::byte* out) {
  const float largest = largest_in_block(x);
  const float factor = stretch_to(127, largest);
  Words<2> codes{};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    codes[i / 4] |= (static_cast<Word>(round_to_int(x[i] * factor)) & 0xFF) << i % 4 * 8;
  }
  // As [slice][t][group], so that one load has a lane's share of both groups.
  store(as<Words<2>>(out + lane_g() / 2 * slice_columns + lane_t() * 16 + lane_g() % 2 * 8), codes);
  return largest / 127;
}

WEIR_DEVICE float encode_f16(const float (&x)[8], std::byte* out) {
  constexpr float target = 1024;  // Far from both ends of the range.
  const float largest = largest_in_block(x);
  const float factor = stretch_to(target, largest);
  Words<4> pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i) pairs[i] = pack_f16(x[2 * i] * factor, x[2 * i + 1] * factor);
  store(as<Words<4>>(out) + lane_index(), pairs);
  return largest / target;
}

/// Each term is the nearest bf16 to what those before it have left.
WEIR_DEVICE float encode_bf16(float (&x)[8], int terms, std::byte* out) {
  for (int term = 0; term < terms; ++term) {
    Words<4> pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = pack_bf16(x[2 * i], x[2 * i + 1]);
      x[2 * i] -= from_bits(pairs[i] << 16);
      x[2 * i + 1] -= from_bits(pairs[i] & 0xFFFF0000);
    }
    store(as<Words<4>>(out) + term * warp_size + lane_index(), pairs);
  }
  return 1;
}

WEIR_DEVICE void encode(const EncodeArgs& args) {
  await_inputs();
  const int row = block_index() / args.parts;
  const Visit visit = args.visits ? load(args.visits + row) : Visit{row, 0};
  const Weights reader = args.visits ? load(args.experts + visit.expert) : args.reader;
  const float* input = row_of(args.x, args.x_by_token ? visit.token : row);
  const int block = block_index() % args.parts * product_warps + warp_index();
  const int first = block * block_columns + 8 * lane_index();

  float x[8];
  float other[8];
  load_eight(x, input, first, reader.columns, reader.column_order);
  if (args.gates) {
    load_eight(other, args.gates + (input - args.x.data), first, reader.columns,
               reader.column_order);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] *= silu(other[i]);
  } else if (args.norm.weights) {
    load_eight(other, args.norm.weights, first, reader.columns, reader.column_order);
    const float factor = norm_factor(input, reader.columns, args.norm.epsilon);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = x[i] * factor * other[i];
  }

  const int columns = lesser(block_columns, reader.columns - block * block_columns);
  if (columns <= 0) return;
  const Arithmetic arithmetic = reader.arithmetic;
  if (arithmetic == Arithmetic::int8) rotate_block(x, columns);
  std::byte* out = args.out + static_cast<std::size_t>(row) * args.row_bytes;
  if (args.plain) {
    encode_bf16(x, 1, out + block * input_bytes(Arithmetic::bf16));
    return;
  }
  out += block * input_stride(arithmetic);
  const float scale = arithmetic == Arithmetic::int8 ? encode_int8(x, out)
                      : arithmetic == Arithmetic::f16
                          ? encode_f16(x, out)
                          : encode_bf16(x, arithmetic == Arithmetic::split ? 3 : 1, out);
  if (lane_index() == 0) store(as<float>(out + input_bytes(arithmetic)), scale);
}

}  // namespace weir::cuda::kernels
