// The walk of a StripProduct's tiles, for floats and for bytes.
#pragma once

#include "base/integers.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {

/// Calls tile(row, rows, strip, strips), with the two counts as constants. It takes `Strips` at a
/// time from `strip` on, and what is left in smaller tiles.
template <int MostRows, int Strips, class Product, class Tile>
[[gnu::always_inline]] inline void for_strip_tiles(const Product& p, const Tile& tile,
                                                   int strip = 0) {
  for (; strip + Strips <= p.strips; strip += Strips) {
    for_tiles<MostRows>(p.rows, [&](int row, auto rows) {
      tile(row, rows, strip, std::integral_constant<int, Strips>{});
    });
  }
  if constexpr (Strips > 1) for_strip_tiles<MostRows, Strips / 2>(p, tile, strip);
}

/// Asks for a tile's strips of the next product. The tiles of those strips share the work by their
/// rows, so that the memory is evenly busy.
template <class Element, int Strips>
class NextStrips {
 public:
  /// The tile reads `bytes` of each strip at each of its `steps`.
  template <class Product>
  [[gnu::always_inline]] NextStrips(const Product& p, int row, int rows, int strip, int bytes,
                                    int steps)
      : stride_(p.strip_stride * sizeof(Element)), step_(divide_up(bytes * rows, p.rows)) {
    const Element* next = p.next ? p.next : p.b + p.strips * p.strip_stride;
    at_ = reinterpret_cast<const std::byte*>(next) + strip * stride_ + bytes * steps * row / p.rows;
  }

  [[gnu::always_inline]] void step() {
    WEIR_UNROLL(s, Strips) prefetch_streamed(at_ + s * stride_);
    at_ += step_;
  }

 private:
  const std::byte* at_;
  std::size_t stride_;
  int step_;
};

}  // namespace weir::cpu
