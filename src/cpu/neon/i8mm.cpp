// The 8-bit matrix extension, whose smmla does twice the work of sdot if there are two tokens.

#include "cpu/neon/bytes.h"
#include "cpu/neon/dotprod.h"
#include "cpu/vector/variant.h"

namespace weir::cpu::neon {

struct I8mmLanes : DotprodLanes {
  static constexpr bool has_matrices = true;
  static constexpr int max_operations = 64;

  /// sums[2][2] += a[2][8] · b[2][8]ᵀ.
  static Ints add_matrices(Ints sums, int8x16_t a, int8x16_t b) { return vmmlaq_s32(sums, a, b); }
  static Ints add_most(Ints sums, int8x16_t x) { return add_matrices(sums, x, x); }
};

constinit const Variant i8mm = make_variant<I8mmLanes, Bytes<I8mmLanes>>("neon-i8mm");

}  // namespace weir::cpu::neon
