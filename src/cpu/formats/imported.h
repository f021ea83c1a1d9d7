// Weights that were quantised elsewhere.
#pragma once

#include <memory>

#include "cpu/formats/layout.h"

namespace weir::cpu {

/// Holds the source's codes and scales as they are.
std::unique_ptr<const Layout> imported_layout(const CodedSource& source);

/// Holds the bytes of the source's file, and spells out their codes for each product. The source
/// must have a compact form, and whole panels, since no stored row is all zeros when it is spelt
/// out.
std::unique_ptr<const Layout> compact_layout(const CodedSource& source);

}  // namespace weir::cpu
