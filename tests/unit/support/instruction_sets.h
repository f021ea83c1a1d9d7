// Every kernel table that this machine can run, in hardware or by emulation.
#pragma once

#include <string>
#include <vector>

#include "cpu/kernels/kernels.h"

namespace weir::test {

struct InstructionSet {
  std::string name;
  const cpu::Kernels* kernels;
  bool is_slow = true;  ///< Scalar, or emulated.
};

/// The scalar definition comes first.
const std::vector<InstructionSet>& instruction_sets();

}  // namespace weir::test
