#include "cpu/kernels/kernels.h"

#include "base/error.h"
#include "cpu/processor.h"

namespace weir::cpu {

const Kernels& kernels_for(Isa isa) {
  if (isa == Isa::automatic) isa = best_isa();
  if (!supports(isa)) {
    fail(ErrorKind::resources, "this processor cannot run the ", to_string(isa),
         " kernels; use --isa auto, which takes ", to_string(best_isa()));
  }
#ifdef __x86_64__
  if (isa == Isa::avx512) return avx512::kernels;
  if (isa == Isa::avx2) return avx2::kernels;
#endif
  return scalar::kernels;
}

}  // namespace weir::cpu
