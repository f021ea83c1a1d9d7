// Weir's own q8 and q4.
#pragma once

#include <memory>

#include "cpu/formats/layout.h"

namespace weir::cpu {

std::unique_ptr<const Layout> rotated_layout(int bits, int columns);

/// A panel's rows from `first_row` on, rounded unless they are so already, as the two strips of
/// each block in turn. They are valid until the scratch is next used.
const std::byte* rotated_strips(const Kernels& kernels, const MatrixSource& source, int bits,
                                int first_row, Scratch& scratch);

}  // namespace weir::cpu
