#include "cpu/neon/bytes.h"
#include "cpu/vector/imported_kernels.h"

namespace weir::cpu::neon {

void multiply_imported(const ImportedFormat& format, const PanelProduct& product) {
  VectorImportedKernels<Lanes, Bytes<Lanes>>::multiply(format, product);
}

}  // namespace weir::cpu::neon
