#include "support/instruction_sets.h"

#include "cpu/processor.h"

namespace weir::cpu::emulated_avx512 {
extern const Kernels kernels;
}

namespace weir::test {

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    for (const Isa isa : {Isa::scalar, Isa::avx2, Isa::avx512, Isa::neon}) {
      if (cpu::supports(isa))
        found.push_back({std::string(to_string(isa)), &cpu::kernels_for(isa)});
    }
#ifdef __x86_64__
    if (cpu::supports(Isa::avx2) && !cpu::supports(Isa::avx512)) {
      found.push_back({"avx512_emulated", &cpu::emulated_avx512::kernels});
    }
#endif
    return found;
  }();
  return sets;
}

}  // namespace weir::test
