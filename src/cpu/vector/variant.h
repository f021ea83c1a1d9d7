#pragma once

#include "cpu/vector/dot_kernels.h"
#include "cpu/vector/imported_kernels.h"

namespace weir::cpu {

template <class Lanes, class Bytes>
consteval Variant make_variant(const char* name) {
  using Rotated = VectorDotKernels<Lanes, Bytes>;
  return {
      .name = name,
      .encode_rotated = Rotated::encode,
      .multiply_q8 = Rotated::template multiply<8>,
      .multiply_q4 = Rotated::template multiply<4>,
      .multiply_imported = VectorImportedKernels<Lanes, Bytes>::multiply,
      .int8_probe = Rotated::probe,
  };
}

}  // namespace weir::cpu
