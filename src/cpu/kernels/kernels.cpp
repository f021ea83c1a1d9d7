#include "cpu/kernels/kernels.h"

#include <vector>

#include "base/error.h"
#include "cpu/runtime/processor.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

std::vector<Kernels> find_runnable() {
  std::vector<Kernels> tables = {with_bytes(reference::kernels, reference::plain)};
#ifdef __x86_64__
  const X86Features features = x86_features();
  if (!features.avx2) return tables;
  tables.push_back(with_bytes(avx2::kernels, avx2::plain));
  if (features.avx_vnni) tables.push_back(with_bytes(avx2::kernels, avx2::vnni));
  if (!features.avx512_vnni) return tables;
  tables.push_back(with_bytes(avx512::kernels, avx512::plain));
  tables.insert(tables.end() - (features.has_spare_adders ? 0 : 1),
                with_bytes(avx512::kernels, avx512::winograd));
#else
  const system::ArmFeatures features = system::arm_features();
  tables.push_back(with_bytes(neon::kernels, neon::plain));
  if (!features.dotprod) return tables;
  tables.push_back(with_bytes(neon::kernels, neon::dotprod));
  if (features.i8mm) tables.push_back(with_bytes(neon::kernels, neon::i8mm));
#endif
  return tables;
}

}  // namespace

Kernels with_bytes(Kernels kernels, const ByteKernels& bytes) {
  static_cast<ByteKernels&>(kernels) = bytes;
  kernels.braids = !has_deep_l1_queue;
  return kernels;
}

std::span<const Kernels> runnable_kernels() {
  static const std::vector<Kernels> tables = find_runnable();
  return tables;
}

const Kernels& kernels_for(Isa isa, bool extensions) {
  const std::span<const Kernels> tables = runnable_kernels();
  for (auto table = tables.rbegin(); table != tables.rend(); ++table) {
    if (!extensions && table->name != to_string(table->isa)) continue;
    if (isa == Isa::automatic || isa == table->isa) return *table;
  }
  fail(ErrorKind::resources, "this processor cannot run the ", to_string(isa),
       " kernels; use --isa auto, which takes ", to_string(tables.back().isa));
}

}  // namespace weir::cpu
