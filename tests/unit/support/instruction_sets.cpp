#include "support/instruction_sets.h"

#include <algorithm>

#include "cpu/processor.h"

namespace weir::cpu {
namespace emulated_avx2 {
extern const Variant vnni;
}
namespace emulated_avx512 {
extern const Kernels kernels;
}
}  // namespace weir::cpu

namespace weir::test {

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
      found.push_back({kernels.name, &kernels, WEIR_CROSS_BUILD || kernels.isa == Isa::scalar});
      std::ranges::replace(found.back().name, '-', '_');
    }
#ifdef __x86_64__
    static const cpu::Kernels vnni = with_variant(cpu::avx2::kernels, cpu::emulated_avx2::vnni);
    const cpu::X86Features has = cpu::x86_features();
    if (has.avx2 && !has.avx_vnni) found.push_back({"avx2_vnni_emulated", &vnni});
    if (has.avx2 && !has.avx512_vnni) {
      found.push_back({"avx512_emulated", &cpu::emulated_avx512::kernels});
    }
#endif
    return found;
  }();
  return sets;
}

}  // namespace weir::test
