#include "cpu/avx2/bytes.h"
#include "cpu/vector/imported_kernels.h"

namespace weir::cpu::avx2 {

void multiply_imported(const ImportedFormat& format, const PanelProduct& product) {
  VectorImportedKernels<Lanes, Bytes>::multiply(format, product);
}

}  // namespace weir::cpu::avx2
