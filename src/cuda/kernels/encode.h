// Activations as the blocks that the narrow and wide kernels read, or as cuBLASLt's rows.
#pragma once

#include "cuda/kernels/activations.h"

namespace weir::cuda::kernels {

// Each of these writes a block's values, and returns their scale.

WEIR_DEVICE float encode_int8(const Eight& x, std::byte* out) {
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

WEIR_DEVICE float encode_f16(const Eight& x, std::byte* out) {
  // A product divides by the scale, so it has a floor. A NaN stays.
  const float largest = from_bits(greater(bits_of(largest_in_block(x)), bits_of(0x1p-40F)));
  // As [slice][half of a lane's 16][t], so that a load reads neighbouring bytes.
  const int lane = lane_index();
  store(as<Words<4>>(out) + lane / 8 * 8 + lane % 2 * 4 + lane % 8 / 2, to_f16_pairs(x, largest));
  return largest / f16_target;
}

/// Each term is the nearest bf16 to what those before it have left.
WEIR_DEVICE float encode_bf16(Eight& x, int terms, std::byte* out) {
  for (int term = 0; term < terms; ++term) {
    Words<4> pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = pack_bf16(x[2 * i], x[2 * i + 1]);
      x[2 * i] -= from_bf16(pairs[i], 0);
      x[2 * i + 1] -= from_bf16(pairs[i], 1);
    }
    store(as<Words<4>>(out) + term * warp_size + lane_index(), pairs);
  }
  return 1;
}

/// The warp's block, after the gate or the norm. Decode waits for this, so its loads start
/// together.
template <bool Plain>
WEIR_DEVICE void prepare_block(Eight& x, const Activations& from, const InputRow& row, int block) {
  Eight other;
  if (from.norm.weights) row.read_norm<Plain, true>(other, block);
  await_earlier();
  row.read<Plain>(x, block);
  if (from.gates) {
    row.read_gates<Plain>(other, block);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] *= silu(other[i]);
  } else if (from.norm.weights) {
    constexpr int run = Plain ? 3 : 1;
    float squares = 0;
#pragma unroll 1
    for (int first = warp_index(); first < row.reader.blocks(); first += run * product_warps) {
      Eight values[run];
#pragma unroll
      for (int i = 0; i < run; ++i) row.read<Plain>(values[i], first + i * product_warps);
#pragma unroll
      for (int i = 0; i < run; ++i) squares = add_squares(squares, values[i]);
    }
    squares = fold_block<Fold::sum>(squares, shared_memory<EncodeShared>().room);
    const float factor = norm_factor(squares, row.reader.columns, from.norm);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = x[i] * factor * other[i];
  }
}

WEIR_DEVICE void encode(const EncodeArgs& args) {
  let_next_start();
  Activations from = args.from;
  from.halved = false;
  if (from.visits) await_earlier();
  const int parts = encode_parts(args.blocks);
  const int block = block_index() % parts * product_warps + warp_index();
  const Encoding& target = args.targets[block_index() / parts % args.target_count];
  const int index = block_index() / parts / args.target_count;
  const InputRow row(from, target, index);
  Eight x;
  row.is_plain ? prepare_block<true>(x, from, row, block)
               : prepare_block<false>(x, from, row, block);

  if (block >= row.reader.blocks()) return;
  std::byte* out = target.out + static_cast<std::size_t>(index) * target.row_bytes;
  if (target.plain) {
    encode_bf16(x, 1, out + block * input_bytes(Arithmetic::bf16));
    return;
  }
  const Arithmetic arithmetic = row.reader.arithmetic;
  if (arithmetic == Arithmetic::int8) rotate_block(x, row.reader, block);
  out += block * input_stride(arithmetic);
  const float scale = arithmetic == Arithmetic::int8 ? encode_int8(x, out)
                      : arithmetic == Arithmetic::f16
                          ? encode_f16(x, out)
                          : encode_bf16(x, arithmetic == Arithmetic::split ? 3 : 1, out);
  if (lane_index() == 0) store(as<float>(out + input_bytes(arithmetic)), scale);
}

}  // namespace weir::cuda::kernels
