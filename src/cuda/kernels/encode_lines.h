// Activations as the lines that the warpgroup kernels read. A row has one scale, so its blocks wait
// in shared memory until the largest is known. The norm's factor goes into that scale.
#pragma once

#include "cuda/kernels/activations.h"

namespace weir::cuda::kernels {

/// Where the lane's pair j of columns goes in its block, to meet the columns that the formats give
/// each lane.
WEIR_DEVICE int pair_place(const Reader& reader, int j) {
  const int slice = lane_index() / 8 * 32;
  const int lane = lane_index() % 8;
  if (reader.arithmetic == Arithmetic::f16) return slice + lane % 2 * 16 + 4 * j + lane / 2;
  const int group = slice + lane / 4 * 16;
  return group + (reads_int8_lines(reader) ? j / 2 * 8 + 2 * lane_t() + j % 2 : 4 * j + lane_t());
}

/// A team of warps, and its row.
class LineMaker {
 public:
  WEIR_DEVICE LineMaker(const EncodeArgs& args, int team, int index)
      : from_(args.from),
        target_(args.targets[block_index() % args.target_count]),
        row_(from_, target_, lesser(index, from_.count - 1)),
        index_(index),
        team_(team),
        member_(warp_index() & (team - 1)),
        shared_(shared_memory<LinesShared>()),
        waiting_(as<WaitingBlock>(shared_bytes(sizeof(LinesShared))) +
                 warp_index() / team * args.blocks) {}

  WEIR_DEVICE void compute() const {
    row_.is_plain ? gather<true>() : gather<false>();
    sync_block();
    if (index_ >= from_.count) return;
    Word largest = 0;
    float squares = 0;
    for (int warp = warp_index() - member_, left = team_; left > 0; ++warp, --left) {
      largest = greater(largest, shared_.largest[warp]);
      squares += shared_.squares[warp];
    }
    const bool bytes = reads_int8_lines(row_.reader);
    const float limit = bytes ? 127 : f16_target;
    const float factor = stretch_to(limit / f16_target, from_bits(largest));
    bytes ? write<true>(factor) : write<false>(factor);
    if (member_ > 0 || lane_index() > 0) return;
    const float norm =
        from_.norm.weights ? norm_factor(squares, row_.reader.columns, from_.norm) : 1;
    store(target_.scales + index_, from_bits(largest) / limit * norm);
  }

 private:
  template <bool Plain>
  WEIR_DEVICE void gather() const {
    constexpr int run = Plain ? 2 : 1;  // Blocks whose loads overlap.
    if (Plain && member_ == 0) row_.fetch_early();
    const Reader& reader = row_.reader;
    float squares = 0;
    Word largest = 0;
#pragma unroll 1
    for (int first = member_; first < reader.blocks(); first += run * team_) {
      Eight values[run];
      Eight others[run];
#pragma unroll
      for (int r = 0; r < run; ++r) {
        row_.read<Plain>(values[r], first + r * team_);
        if (from_.gates) row_.read_gates<Plain>(others[r], first + r * team_);
        if (from_.norm.weights) row_.read_norm<Plain>(others[r], first + r * team_);
      }
#pragma unroll
      for (int r = 0; r < run; ++r) {
        const int block = first + r * team_;
        if (block >= reader.blocks()) break;
        Eight& x = values[r];
        if (from_.gates) {
          apply_gates(x, others[r], from_);
        } else if (from_.norm.weights) {
          squares = add_squares(squares, x);
#pragma unroll
          for (int i = 0; i < 8; ++i) x[i] *= others[r][i];
        }
        if (reader.arithmetic == Arithmetic::int8) rotate_block(x, reader, block);
        const float own = largest_in_block(x);
        const Words<4> pairs = to_f16_pairs(x, own);
#pragma unroll
        for (int j = 0; j < 4; ++j) waiting_[block].pairs[pair_place(reader, j)] = pairs[j];
        if (lane_index() == 0) waiting_[block].largest = own;
        largest = greater(largest, bits_of(own));
      }
    }
    squares = fold_lanes<Fold::sum>(squares);
    if (lane_index() > 0) return;
    shared_.squares[warp_index()] = squares;
    shared_.largest[warp_index()] = largest;
  }

  /// A thread makes 16 bytes at a time.
  template <bool Bytes>
  WEIR_DEVICE void write(float factor) const {
    constexpr int block_pieces = Bytes ? 16 : 32;
    const int pieces = row_.reader.blocks() * block_pieces;
    for (int piece = member_ * warp_size + lane_index(); piece < pieces;
         piece += team_ * warp_size) {
      const WaitingBlock& block = waiting_[piece / block_pieces];
      const Words<4>* from = as<Words<4>>(block.pairs) + piece % block_pieces * (Bytes ? 2 : 1);
      const Word ratio = pack_f16(block.largest * factor, block.largest * factor);
      const Words<4> pairs[] = {from[0], from[Bytes ? 1 : 0]};
      // Added to 1,536, an f16 is rounded to a whole number, which its low byte then holds.
      const auto rounded = [&](int i) { return fma_f16(pairs[i / 4][i % 4], ratio, 0x66006600); };
      Words<4> out;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        out[i] = Bytes ? permute(rounded(2 * i), rounded(2 * i + 1), 0x6420)
                       : multiply_f16(pairs[0][i], ratio);
      }
      const std::size_t line = std::size_t{1} * (piece / 8) * from_.count + index_;
      store(as<Words<4>>(target_.out + line * line_bytes) + (piece ^ index_) % 8, out);
    }
  }

  const Activations& from_;
  const Encoding& target_;
  const InputRow row_;
  const int index_;
  const int team_;
  const int member_;
  LinesShared& shared_;
  WaitingBlock* const waiting_;
};

WEIR_DEVICE void encode_lines(const EncodeArgs& args) {
  await_inputs();
  const int team = line_warps(args.blocks);
  LineMaker(args, team, (block_index() / args.target_count * product_warps + warp_index()) / team)
      .compute();
}

}  // namespace weir::cuda::kernels
