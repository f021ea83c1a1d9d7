// The little that differs between processors outside the kernels.
#pragma once

#include <cstdint>

#include "weir/options.h"

namespace weir::cpu {

/// Whether this build has kernels for `isa` and this processor runs them.
bool supports(Isa isa);

/// The fastest set that it supports.
Isa best_isa();

/// Tells the core that this thread is spinning.
void relax();

/// While it lives, this thread reads and writes denormal floats as zero. A decaying state makes
/// them, they are slow on some processors, and equal bits need one treatment everywhere.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace weir::cpu
