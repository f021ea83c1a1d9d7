#include "cpu/kernels/kernels.h"

#include <vector>

#include "base/error.h"
#include "cpu/processor.h"
#include "os/system.h"

namespace weir::cpu {
namespace {

std::vector<Kernels> find_runnable() {
  std::vector<Kernels> tables = {scalar::kernels};
#ifdef __x86_64__
  const X86Features features = x86_features();
  if (!features.avx2) return tables;
  tables.push_back(avx2::kernels);
  if (features.avx_vnni) tables.push_back(with_variant(avx2::kernels, avx2::vnni));
  if (features.avx512_vnni) tables.push_back(avx512::kernels);
#else
  const system::ArmFeatures features = system::arm_features();
  tables.push_back(neon::kernels);
  if (!features.dotprod) return tables;
  tables.push_back(with_variant(neon::kernels, neon::dotprod));
  if (features.i8mm) tables.push_back(with_variant(neon::kernels, neon::i8mm));
#endif
  return tables;
}

}  // namespace

Kernels with_variant(Kernels kernels, const Variant& variant) {
  kernels.name = variant.name;
  kernels.encode_rotated = variant.encode_rotated;
  kernels.multiply_q8 = variant.multiply_q8;
  kernels.multiply_q4 = variant.multiply_q4;
  kernels.multiply_imported = variant.multiply_imported;
  kernels.int8_probe = variant.int8_probe;
  return kernels;
}

std::span<const Kernels> runnable_kernels() {
  static const std::vector<Kernels> tables = find_runnable();
  return tables;
}

const Kernels& kernels_for(Isa isa) {
  const std::span<const Kernels> tables = runnable_kernels();
  for (auto table = tables.rbegin(); table != tables.rend(); ++table) {
    if (isa == Isa::automatic || isa == table->isa) return *table;
  }
  fail(ErrorKind::resources, "this processor cannot run the ", to_string(isa),
       " kernels; use --isa auto, which takes ", to_string(tables.back().isa));
}

}  // namespace weir::cpu
