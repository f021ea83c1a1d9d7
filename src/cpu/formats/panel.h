// How a matrix lies in memory.
//
// It is cut into panels of 32 rows, and a panel into blocks of 256 columns, which follow one
// another. Vector lanes are rows, so each output adds up its columns in one fixed order whatever
// the vector width. The last panel and the last block are filled up with zeros.
#pragma once

#include <cstddef>

#include "weights/rotation.h"

namespace weir::cpu {

constexpr int strip_rows = 16;  ///< A panel is two strips: one 512-bit vector each, or two of 256.
constexpr int panel_strips = 2;
constexpr int panel_rows = panel_strips * strip_rows;

constexpr int line_bytes = 64;

/// Where a panel is, or the rest of one. Floats and scales are plain, and codes are in strands.
///
/// Some cores read four streams a third faster than one, since they prefetch each on its own. For
/// them the strands are braided: each lies far from the next. Otherwise they take turns in one run.
struct Panel {
  std::byte* plain = nullptr;
  std::byte* codes = nullptr;
  std::size_t distance = 0;  ///< From one strand to the next,
  std::size_t step = 0;      ///< and from 32 columns of a strand to the next 32.

  [[gnu::always_inline]] bool is_braided() const { return distance > step; }
};

constexpr int prefetch_lead = 6144;  ///< The bytes of weights that are asked for ahead of a kernel.

}  // namespace weir::cpu
