// Weights that are multiplied in f32.
#pragma once

#include <memory>

#include "cpu/formats/layout.h"

namespace weir::cpu {

/// Unrounded weights. A block's strips are [column][16], and the last block is not padded.
std::unique_ptr<const Layout> float_layout(FloatType type, int columns);

/// E4M3 has too great a range for integers, so it stays 8-bit in memory and is multiplied in f32.
/// Each span of a panel is its 32 scales, and then two strips of [column][16].
std::unique_ptr<const Layout> fp8_layout(const Coding& coding, int columns);

}  // namespace weir::cpu
