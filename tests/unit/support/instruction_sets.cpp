#include "support/instruction_sets.h"

#include <algorithm>

#include "cpu/runtime/processor.h"

namespace weir::cpu {
namespace emulated_avx2 {
extern const ByteKernels vnni;
}
namespace emulated_avx512 {
extern const Kernels kernels;
extern const ByteKernels winograd;
}  // namespace emulated_avx512
}  // namespace weir::cpu

namespace weir::test {

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    // Every other table lays its weights out as another processor's would.
    static std::vector tables(cpu::runnable_kernels().begin(), cpu::runnable_kernels().end());
    for (cpu::Kernels& kernels : tables) {
      kernels.braids = found.size() % 2 == 1;
      found.push_back({kernels.name, &kernels, WEIR_CROSS_BUILD || kernels.isa == Isa::scalar});
      std::ranges::replace(found.back().name, '-', '_');
    }
#ifdef __x86_64__
    static const cpu::Kernels vnni = with_bytes(cpu::avx2::kernels, cpu::emulated_avx2::vnni);
    static const cpu::Kernels avx512 =
        with_bytes(cpu::emulated_avx512::kernels, cpu::emulated_avx512::winograd);
    const cpu::X86Features has = cpu::x86_features();
    if (has.avx2 && !has.avx_vnni) found.push_back({"avx2_vnni_emulated", &vnni});
    if (has.avx2 && !has.avx512_vnni) found.push_back({"avx512_emulated", &avx512});
#endif
    return found;
  }();
  return sets;
}

}  // namespace weir::test
