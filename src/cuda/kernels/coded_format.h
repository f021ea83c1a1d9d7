// Every imported format, as a format in the sense of formats.h.
#pragma once

#include "cuda/kernels/formats.h"

namespace weir::cuda::kernels {

/// Where `form` is a constant, the compiler takes every branch. Elsewhere they go the same way in
/// all of a block's threads. A word of f16s holds a value for each of the lane's two rows.
struct CodedFormat : BasicFormat<Arithmetic::f16> {
  using Levels = CodeForm::Levels;
  using SubScale = CodeForm::SubScale;
  using Offset = CodeForm::Offset;

  struct Slice {
    Words<4> major;  ///< The plane of 4 bits, or at 8 bits, the first row.
    Words<4> minor;  ///< The planes of 2 bits and of 1, or the second row.
    Word scales;
    Word offsets;
    Word sub_scales;
    Word sub_offsets;
  };

  using Factor = HalfFactor;

  /// The shuffles only make the compiler keep the table in each lane's own registers.
  WEIR_DEVICE CodedFormat(const Codes& of, CodeForm chosen)
      : tile_bytes(chosen.tile_bytes()), codes(of), form(chosen) {
    if (form.levels != Levels::table) return;
#pragma unroll
    for (Word& word : codes.table) word = shuffle_word(word, lane_index());
  }

  template <class Memory>
  WEIR_DEVICE Slice fetch(Memory tile, int index) const {
    const int bits = form.bits;
    const int lane = lane_index();
    const int planes = index * slice_bytes(bits);
    Slice slice{};
    if (bits >= 4) slice.major = tile.template get<Words<4>>(planes, lane);
    if (bits == 8) slice.minor = tile.template get<Words<4>>(planes, warp_size + lane);
    if (bits & 2) {
      const auto plane = tile.template get<Words<2>>(planes + slice_bytes(bits & 4), lane);
      slice.minor[0] = plane[0];
      slice.minor[1] = plane[1];
    }
    if (bits & 1) slice.minor[2] = tile.template get<Word>(planes + slice_bytes(bits & 6), lane);

    const auto place = [&](int parts) {
      // Written so that the compiler sees when all of a slice's lanes agree.
      return (parts <= block_slices ? index * parts / block_slices
                                    : index * (parts / block_slices) + (lane_t() * parts >> 4)) *
                 8 +
             lane_g();
    };
    slice.scales = tile.template get<Word>(form.scales(), place(form.spans));
    if (form.offset != Offset::zero)
      slice.offsets = tile.template get<Word>(form.offsets(), place(form.spans));
    if (form.groups > 0)
      slice.sub_scales = tile.template get<Half>(form.sub_scales(), place(form.groups));
    if (form.has_sub_offsets())
      slice.sub_offsets = tile.template get<Half>(form.sub_offsets(), place(form.groups));
    return slice;
  }

  WEIR_DEVICE Factor unpack(const Slice& slice) const {
    Factor factor;
    const Word steps = steps_of(slice);
    const Word starts = starts_of(slice, steps);
    unpack_row<0>(factor, slice, steps, starts);
    unpack_row<1>(factor, slice, steps, starts);
    return factor;
  }

  int tile_bytes;
  Codes codes;
  CodeForm form;

 private:
  /// The E4M3 floats at the top of a word's halves, as f16s of a 256th of their values.
  static WEIR_DEVICE Word from_e4m3(Word pair) {
    return (pair & 0x80008000) | (pair >> 1 & 0x3F803F80);
  }

  /// A byte under 0x64 is an f16 of 1,024 more than it. Those of int8 are stored plus 128.
  WEIR_DEVICE Word steps_of(const Slice& slice) const {
    if (form.sub_scale == SubScale::none) return slice.scales;
    const Word subs =
        form.sub_scale == SubScale::int8
            ? subtract_f16(permute(slice.sub_scales, 0x64, 0x4140), 0x64806480)
        : form.sub_scale == SubScale::uint4
            ? subtract_f16(permute(slice.sub_scales & 0x0F0F, 0x64, 0x4140), 0x64006400)
            : multiply_f16(from_e4m3(permute(slice.sub_scales, 0, 0x1404)), 0x78007800);  // 2¹⁵
    return multiply_f16(slice.scales, subs);
  }

  /// The weights whose codes are 0.
  WEIR_DEVICE Word starts_of(const Slice& slice, Word steps) const {
    if (form.offset == Offset::zero) return multiply_f16(steps, codes.zero);
    if (form.offset == Offset::stored) return slice.offsets;
    return multiply_f16(slice.offsets, form.sub_scale == SubScale::uint4
                                           ? permute(slice.sub_scales & 0xF0F0, 0, 0x4140)
                                           : permute(slice.sub_offsets, 0, 0x4140) << 4);
  }

  /// Bits 4 and 5 of eight codes, or all of their bits if they have fewer than four.
  WEIR_DEVICE Word minor_nibbles(const Slice& slice, int word) const {
    const Word twos = form.bits & 2 ? slice.minor[word / 2] >> word % 2 * 2 & 0x33333333 : 0;
    const Word ones = form.bits & 1 ? slice.minor[2] >> word & 0x11111111 : 0;
    return twos | ones << (form.bits & 2);
  }

  /// A byte for each of eight codes, or for its level if there is a table.
  WEIR_DEVICE Words<2> bytes_of(const Slice& slice, int word, Word nibbles) const {
    if (form.bits == 8) {
      const Words<4>& row = word < 2 ? slice.major : slice.minor;
      return {{row[word % 2 * 2], row[word % 2 * 2 + 1]}};
    }
    if (form.levels == Levels::table) {
      const Word entries = nibbles & 0x77777777;
      const Word halves = 0x32103210 | (nibbles >> 1 & 0x44444444);
      const auto look_up = [&](int shift) {
        return permute(permute(codes.table[0], codes.table[1], entries >> shift),
                       permute(codes.table[2], codes.table[3], entries >> shift), halves >> shift);
      };
      return {{look_up(0), look_up(16)}};
    }
    const Word mask = form.bits == 5 ? 0x10101010 : 0x30303030;
    const Word high =
        form.bits == 5 ? slice.minor[2] >> word : slice.minor[word / 2] >> word % 2 * 2;
    return {
        {(nibbles & 0x0F0F0F0F) | (high << 4 & mask), (nibbles >> 4 & 0x0F0F0F0F) | (high & mask)}};
  }

  template <int Row>
  WEIR_DEVICE void unpack_row(Factor& factor, const Slice& slice, Word steps, Word starts) const {
    const Word step = repeat_half<Row>(steps);
    const Word start = repeat_half<Row>(starts);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int word = 2 * Row + half;
      const Word nibbles = form.bits < 4 ? minor_nibbles(slice, word) : slice.major[word];
      const auto pair = [&](int i) -> Word& {
        return factor.steps[2 * half + i / 2][Row + i % 2 * 2];
      };
      if (has_nibble_pairs(form)) {
        const Word sixteenth = repeat_half<Row>(multiply_f16(steps, 0x2C002C00));
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          pair(i) = fma_f16(nibbles >> 4 * i & 0x000F000F, step, start);
          pair(i + 1) = fma_f16(nibbles >> 4 * i & 0x00F000F0, sixteenth, start);
        }
        continue;
      }
      const Words<2> bytes = bytes_of(slice, word, nibbles);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pair(i) =
            form.levels == Levels::e4m3
                ? multiply_f16(from_e4m3(permute(bytes[i / 2], 0, i % 2 ? 0x3424 : 0x1404)), step)
                : fma_f16(permute(bytes[i / 2], 0, i % 2 ? 0x4342 : 0x4140), step, start);
      }
    }
  }
};

}  // namespace weir::cuda::kernels
