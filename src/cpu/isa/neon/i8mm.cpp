// The 8-bit matrix extension, whose smmla does twice the work of sdot if there are two tokens.

#include "cpu/isa/neon/dotprod.h"
#include "cpu/kernels/byte_table.h"

namespace weir::cpu::neon {

struct MatrixMultiplier : DotMultiplier {
  static constexpr bool has_matrices = true;
  static constexpr int most_operations = 64;

  /// sums[2][2] += a[2][8] · b[2][8]ᵀ.
  static int32x4_t add_matrices(int32x4_t sums, int8x16_t a, int8x16_t b) {
    return vmmlaq_s32(sums, a, b);
  }
  static int32x4_t add_most(int32x4_t sums, int8x16_t x) { return add_matrices(sums, x, x); }
};

constinit const ByteKernels i8mm = make_byte_kernels<Bytes<MatrixMultiplier>>("neon-i8mm");

}  // namespace weir::cpu::neon
