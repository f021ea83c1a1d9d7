// Rounds activations for the products of kernels/product.h. It goes stage by stage over all the
// groups of a block, since one group at a time would be one long wait.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/kernels/winograd.h"

namespace weir::cpu {

template <class Bytes, bool Winograd>
[[gnu::flatten]] void encode(const InputCoding& how, const float* x, InputBlock& out) {
  using L = Lanewise<Bytes>;
  using Ints = typename L::Ints;
  constexpr int half_vectors = group_columns / 2 / L::width;
  const auto add = [](Ints a, Ints b) { return a + b; };
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  const InputCoding coding = how;  // No store can change a copy.
  const int bias = coding.is_signed ? Bytes::signed_bias : coding.bias;
  const bool rotated = coding.kind == InputCoding::rotated;

  Ints sizes[block_groups];
  WEIR_UNROLL(g, block_groups) sizes[g] = L::largest_sizes(x + g * group_columns, group_columns);
  if (coding.kind != InputCoding::grouped) {
    WEIR_UNROLL(g, block_groups) sizes[0] = larger(sizes[0], sizes[g]);
    WEIR_UNROLL(g, block_groups) sizes[g] = sizes[0];
  }
  float largest[block_groups], factors[block_groups], scales[block_groups];
  fold_each(sizes, larger, largest);
  for (int g = 0; g < block_groups; ++g) {
    factors[g] = static_cast<float>(coding.limit) / largest[g];
    out.scales[g] = scales[g] = largest[g] / static_cast<float>(coding.limit);
  }

  Ints halves[2 * block_groups];
  WEIR_UNROLL(half, 2 * block_groups) {
    WEIR_UNROLL(v, half_vectors) {
      const int at = (half * half_vectors + v) * L::width;
      const Ints codes = L::round_to_ints(L::load(x + at) * factors[half / 2]);
      L::store(out.codes + at, codes);
      halves[half] = v == 0 ? codes : halves[half] + codes;
    }
  }
  std::int32_t sums[2 * block_groups];
  if (coding.group < group_columns) {
    fold_each(halves, add, sums);
    for (int i = 0; i < 2 * block_groups; ++i) out.starts[i] = -bias * sums[i];
    WEIR_UNROLL(i, 2 * block_groups) out.sums[i] = scales[i / 2] * static_cast<float>(sums[i]);
    return;
  }
  Ints groups[block_groups];
  WEIR_UNROLL(g, block_groups) groups[g] = halves[2 * g] + halves[2 * g + 1];
  fold_each(groups, add, sums);
  const std::int32_t mask = rotated && coding.is_small ? Bytes::brief_mask : -1;
  for (int g = 0; g < block_groups; ++g) {
    out.starts[g] = -bias * sums[g] & mask;
    out.sums[g] = scales[g] * static_cast<float>(sums[g]);
  }
  // A ternary sum starts from the first of its groups' starts.
  const auto join = [&](std::int32_t* starts) {
    for (int g = 0; coding.group == ternary_columns && g < block_groups; ++g) {
      if (g % ternary_groups > 0) starts[g - g % ternary_groups] += starts[g];
    }
  };
  join(out.starts);
  if constexpr (Winograd) {
    if (!coding.is_small) return;
    Ints shares[block_groups];
    WEIR_UNROLL(g, block_groups) {
      shares[g] = winograd::token_share<Bytes>(halves[2 * g], bias) +
                  winograd::token_share<Bytes>(halves[2 * g + 1], bias);
    }
    fold_each(shares, add, out.starts + block_groups);
    join(out.starts + block_groups);
  }
}

}  // namespace weir::cpu
