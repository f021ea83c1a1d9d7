#include "cpu/avx2/vnni.h"

#include "cpu/vector/variant.h"

namespace weir::cpu::avx2 {

constinit const Variant vnni = make_variant<VnniLanes, VnniBytes>("avx2-vnni");

}  // namespace weir::cpu::avx2
