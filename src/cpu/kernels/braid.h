#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/layouts.h"
#include "cpu/kernels/prefetch.h"

namespace weir::cpu {

/// A run of cache lines that is dealt out in turn to four strands, which lie far apart in memory.
///
/// One core reads four streams about a third faster than one, since the processor prefetches each
/// on its own. So a matrix is stored as a braid, and a kernel reads it in order all the same.
class Braid {
 public:
  static constexpr int strands = 4;
  static constexpr int round_bytes = strands * line_bytes;
  static constexpr int lead_bytes = 2048;  ///< How far ahead each strand is prefetched.

  /// Where any byte of a braid is, given its place in the run.
  [[gnu::always_inline]] static const std::byte* locate(const std::byte* first,
                                                        std::size_t distance, unsigned offset) {
    return first + offset / line_bytes % strands * distance + offset / round_bytes * line_bytes +
           offset % line_bytes;
  }

  [[gnu::always_inline]] Braid(const std::byte* first, std::size_t distance)
      : heads_{first, first + distance, first + 2 * distance, first + 3 * distance} {}

  [[gnu::always_inline]] const std::byte* line(unsigned index) const {
    return heads_[index % strands] + index / strands * line_bytes;
  }

  /// Line `round * strands + offset`. It takes no arithmetic on strands if `offset` is a constant.
  [[gnu::always_inline]] const std::byte* line(int round, unsigned offset) const {
    return line(offset) + round * line_bytes;
  }

  /// The braid from line `index` on.
  [[gnu::always_inline]] Braid from(int index) const {
    Braid rest = *this;
    for (int i = 0; i < strands; ++i) rest.heads_[i] = line(index + i);
    return rest;
  }

  /// Call this for each line that is read.
  [[gnu::always_inline]] static void prefetch_after(const std::byte* line) {
    prefetch_streamed(line + lead_bytes);
  }

 private:
  const std::byte* heads_[strands];
};

/// One strip of one block of q8 or q4 weights.
struct BraidedStrip {
  static constexpr int scale_lines = sizeof(StripScales) / line_bytes;

  [[gnu::always_inline]] explicit BraidedStrip(const Braid& start)
      : scales(start), codes(start.from(scale_lines)) {}

  [[gnu::always_inline]] const float* block_scales() const {
    return reinterpret_cast<const float*>(scales.line(0));
  }

  [[gnu::always_inline]] const std::int8_t* group_scales(unsigned group) const {
    constexpr unsigned in_line = line_bytes / strip_rows;
    return reinterpret_cast<const std::int8_t*>(scales.line(1 + group / in_line)) +
           group % in_line * strip_rows;
  }

  /// The line that holds this quad of columns, of the eight in a group.
  template <int Bits>
  [[gnu::always_inline]] const std::byte* quad(int group, int index) const {
    return codes.line(group * Bits / Braid::strands, index * Bits / 8);
  }

  [[gnu::always_inline]] void prefetch_after_scales() const {
    for (int i = 0; i < scale_lines; ++i) Braid::prefetch_after(scales.line(i));
  }

  [[gnu::always_inline]] BraidedStrip next(int bits, int columns) const {
    return BraidedStrip(codes.from(columns / group_columns * bits));
  }

  Braid scales;
  Braid codes;
};

}  // namespace weir::cpu
