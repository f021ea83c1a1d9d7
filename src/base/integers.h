#pragma once

#include <concepts>
#include <type_traits>

namespace weir {

template <std::integral T>
[[gnu::always_inline]] constexpr T divide_up(T number, std::type_identity_t<T> divisor) {
  return (number + divisor - 1) / divisor;
}

template <std::integral T>
[[gnu::always_inline]] constexpr T round_up(T number, std::type_identity_t<T> multiple) {
  return divide_up(number, multiple) * multiple;
}

}  // namespace weir
