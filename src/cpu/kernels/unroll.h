#pragma once

#include <type_traits>
#include <utility>

/// A loop that is unrolled whole, so that an array which it indexes lives in registers. Nested
/// lambdas would not do: GCC leaves the arrays that they capture in memory. A sanitized build keeps
/// the loop, since a check on every copy of its body would take minutes to compile.
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef WEIR_SANITIZED
#define WEIR_UNROLL(index, count) _Pragma("nounroll") for (int index = 0; index < (count); ++index)
#else
#define WEIR_UNROLL(index, count) \
  _Pragma("GCC unroll 32") for (int index = 0, index##_end = (count); index < index##_end; ++index)
#endif
// NOLINTEND(bugprone-macro-parentheses)

namespace weir::cpu {

/// Calls body(count) with `count`, which is in 1..Most, as a constant.
template <int Most, class Body>
[[gnu::always_inline]] inline void with_constant(int count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

/// Covers `total` items with the fewest tiles of at most `Most`, all of about one size, since a
/// very small tile is slow. Calls body(first, size) with the size as a constant.
template <int Most, class Body>
[[gnu::always_inline]] inline void for_tiles(int total, const Body& body) {
  for (int first = 0; first < total;) {
    const int left = total - first;
    const int size = left > Most && left < 2 * Most ? (left + 1) / 2 : left < Most ? left : Most;
    with_constant<Most>(size, [&](auto constant) { body(first, constant); });
    first += size;
  }
}

}  // namespace weir::cpu
