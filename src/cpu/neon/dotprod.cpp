#include "cpu/neon/dotprod.h"

#include "cpu/neon/bytes.h"
#include "cpu/vector/variant.h"

namespace weir::cpu::neon {

constinit const Variant dotprod = make_variant<DotprodLanes, Bytes<DotprodLanes>>("neon-dotprod");

}  // namespace weir::cpu::neon
