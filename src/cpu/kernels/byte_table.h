#pragma once

#include "cpu/kernels/attention.h"
#include "cpu/kernels/encode.h"
#include "cpu/kernels/product.h"

namespace weir::cpu {

template <class Bytes>
[[gnu::flatten]] void int8_probe(std::int64_t operations) {
  constexpr int chains = 12;
  typename Bytes::Ints sums[chains]{};
  auto input = Bytes::splat_word(&operations);
  for (; operations > 0; operations -= chains * Bytes::most_operations) {
    WEIR_UNROLL(i, chains) {
      Bytes::pin(input);
      sums[i] = Bytes::add_most(sums[i], input);
      Bytes::pin(sums[i]);
    }
  }
}

/// kernels/dots.h says what `Bytes` has.
template <class Bytes, bool Winograd = false>
consteval ByteKernels make_byte_kernels(const char* name) {
  return {.name = name,
          .encode = encode<Bytes, Winograd>,
          .multiply_codes = CodeProduct<Bytes>::template multiply<Winograd>,
          .score_codes = CodeAttention<Bytes>::score,
          .blend_codes = CodeAttention<Bytes>::blend,
          .int8_probe = int8_probe<Bytes>};
}

}  // namespace weir::cpu
