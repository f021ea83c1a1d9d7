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
/// together. The norm's `factor` is found by all warps, if it is still negative.
template <bool Plain>
WEIR_DEVICE void prepare_block(Eight& x, const Activations& from, const InputRow& row, int block,
                               float& factor) {
  Eight other;
  if (from.norm.weights) row.read_norm<Plain, true>(other, block);
  await_earlier();
  row.read<Plain>(x, block);
  if (from.gates) {
    row.read_gates<Plain>(other, block);
    apply_gates(x, other, from);
    return;
  }
  if (!from.norm.weights) return;
  if (factor < 0) {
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
    factor = norm_factor(squares, row.reader.columns, from.norm);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] = x[i] * factor * other[i];
}

/// An InputRotation, by all warps together.
WEIR_DEVICE void turn_block(Eight& x, const Encoding& target, int block) {
  const int first = block * block_columns + 8 * lane_index();
  const Word signs =
      first < target.reader.columns ? load_weights(target.signs + first / 32) >> first % 32 : 0;
  const float factor = 1 / sqrtf(target.rotation);
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] *= signs >> i & 1 ? -factor : factor;
  hadamard(x, target.rotation);

  const int team = target.rotation / block_columns;
  if (team < 2) return;
  auto& blocks = shared_memory<TurningShared>().blocks;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    blocks[warp_index()][i / 4][lane_index()][i % 4] = x[i];
    x[i] = 0;
  }
  sync_block();
  for (int member = 0; member < team; ++member) {
    const auto& other = blocks[(warp_index() & -team) + member];
    const float sign = count_bits(member & warp_index()) % 2 ? -1 : 1;
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = fmaf(other[i / 4][lane_index()][i % 4], sign, x[i]);
  }
  sync_block();
}

/// A block for each warp, of the row that begins at `out`.
WEIR_DEVICE void encode_part(const Activations& from, const Encoding& target, const InputRow& row,
                             int part, float& factor, std::byte* out) {
  const int block = part * product_warps + warp_index();
  Eight x;
  row.is_plain ? prepare_block<true>(x, from, row, block, factor)
               : prepare_block<false>(x, from, row, block, factor);
  if (target.rotation > 0) turn_block(x, target, block);

  if (block >= row.reader.blocks()) return;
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

WEIR_DEVICE void encode(const EncodeArgs& args) {
  let_next_start();
  Activations from = args.from;
  from.halved = false;
  if (from.visits) await_earlier();
  const int parts = encode_parts(args.blocks);
  const Encoding& target = args.targets[block_index() / parts % args.target_count];
  const int index = block_index() / parts / args.target_count;
  float factor = -1;
  encode_part(from, target, InputRow(from, target, index), block_index() % parts, factor,
              target.out + static_cast<std::size_t>(index) * target.row_bytes);
}

/// A whole row, by one thread block, for its own use.
WEIR_DEVICE void encode_row(Activations from, const Encoding& target, int index, std::byte* out) {
  from.halved = false;
  const InputRow row(from, target, index);
  float factor = -1;
#pragma unroll 1
  for (int part = 0; part < encode_parts(row.reader.blocks()); ++part)
    encode_part(from, target, row, part, factor, out);
  sync_block();
}

}  // namespace weir::cuda::kernels
