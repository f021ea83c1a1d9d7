#include "cpu/avx512/bytes.h"
#include "cpu/vector/imported_kernels.h"

namespace weir::cpu::avx512 {

void multiply_imported(const ImportedFormat& format, const PanelProduct& product) {
  VectorImportedKernels<Lanes, Bytes>::multiply(format, product);
}

}  // namespace weir::cpu::avx512
