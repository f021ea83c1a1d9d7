#pragma once

#include <memory>

#include "cpu/layout.h"
#include "weights/coded_source.h"

namespace weir::cpu {

/// Holds the source's codes and scales as they are. kernels/imported_layouts.h has the bytes.
std::unique_ptr<const Layout> imported_layout(const CodedSource& source);

}  // namespace weir::cpu
