#pragma once

#include "weir/options.h"

namespace weir {

/// What the hardware can do at best, to judge an engine's speed against.
struct Ceilings {
  double read_bytes_per_second = 0;       ///< Streaming from memory, past the caches.
  double int8_operations_per_second = 0;  ///< A multiply and an add count as two.
};

/// Takes about a second, on the threads and instruction set of `options`. It holds 1 GiB meanwhile.
Ceilings measure_ceilings(const EngineOptions& options);

}  // namespace weir
