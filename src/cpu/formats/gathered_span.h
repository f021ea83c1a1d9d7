// The rows that sparse attention sees, as if they were a span of ordinary pages.
#pragma once

#include <cstring>
#include <utility>

#include "cpu/formats/kv_pages.h"
#include "cpu/kernels/unroll.h"

namespace weir::cpu {

template <class Element>
class GatheredSpan {
  static constexpr int most = span_pages * ops::page_size;

  struct Row {
    const Element* key;
    const float* key_scale;
  };

  static constexpr std::size_t row_floats = most * sizeof(Row) / sizeof(float);

 public:
  static std::size_t floats(const ops::AttentionShape& shape) {
    return PageHead<Element>::bytes(shape) / sizeof(float) + row_floats;
  }

  GatheredSpan(const ops::AttentionShape& shape, float* room)
      : page_(shape, room + row_floats),
        size_(padded_size(shape)),
        rows_(reinterpret_cast<Row*>(room)) {}

  /// Holds whichever keys and values were gathered last.
  const PageHead<Element>& page() const { return page_; }

  void clear() { count_ = 0; }

  /// Appends some neighbouring positions of a page.
  void add(const PageHead<Element>& from, int offset, int count) {
    for (const int end = offset + count; offset < end; ++offset) {
      rows_[count_++] = {from.keys() + offset * size_, from.key_scales() + offset};
    }
  }

  /// Of its `place`th page, with both kinds of scales.
  void gather_keys(int place) const {
    // A lane is one element, or four codes.
    using Lane = std::conditional_t<sizeof(Element) == 2, std::uint16_t, std::uint32_t>;
    constexpr int group_bytes = 4 * sizeof(Lane);
    for_each_four(place, 0, [&](int at, const Element* const* rows) {
      auto* to = reinterpret_cast<Lane*>(page_.keys() + at / strip_rows * size_ * strip_rows) +
                 at % strip_rows;
      for (int d = 0, size = size_; d < size; d += piece) {
        Lane lanes[4 * piece_bytes / sizeof(Lane)];
        interleave<Lane>(rows, d, lanes);
        WEIR_UNROLL(i, static_cast<int>(piece_bytes / sizeof(Lane))) {
          std::memcpy(to, lanes + 4 * i, group_bytes);
          to += strip_rows;
        }
      }
    });
    if constexpr (!is_coded<Element>) return;
    const int first = place * ops::page_size;
    for (int i = 0; i < std::min(ops::page_size, count_ - first); ++i) {
      page_.key_scales()[i] = rows_[first + i].key_scale[0];
      page_.value_scales()[i] = rows_[first + i].key_scale[ops::page_size];
    }
  }

  void gather_values(int place) const {
    for_each_four(place, values_after_keys(), [&](int at, const Element* const* rows) {
      Element* to = page_.values() + at * strip_rows;
      for (int d = 0, size = size_; d < size; d += strip_rows, to += ops::page_size * strip_rows) {
        if constexpr (is_coded<Element>) {
          interleave<std::uint8_t>(rows, d, to);
        } else {
          WEIR_UNROLL(r, 4)
            std::memcpy(to + r * strip_rows, rows[r] + d, strip_rows * sizeof(Element));
        }
      }
    });
  }

 private:
  static constexpr int piece_bytes = 16;  ///< Every processor has vectors of this size.
  static constexpr int piece = piece_bytes / sizeof(Element);

  int values_after_keys() const { return ops::page_size * size_; }

  /// Calls visit(offset, rows) for the positions of a page, four at a time. Past the last, a row is
  /// the last one again. Meanwhile it asks for the next page's rows, and after the keys, the
  /// values.
  template <class Visit>
  [[gnu::always_inline]] void for_each_four(int place, int shift, const Visit& visit) const {
    const int first = place * ops::page_size;
    const bool is_last = first + ops::page_size >= count_;
    for (int at = 0; at < std::min(ops::page_size, count_ - first); at += 4) {
      const Element* rows[4];
      for (int r = 0; r < 4; ++r) {
        const auto row = [&](int index) { return rows_[std::min(index, count_ - 1)]; };
        rows[r] = row(first + at + r).key + shift;
        const Row next = row((is_last ? 0 : first + ops::page_size) + at + r);
        const Element* ahead = next.key + (is_last ? values_after_keys() : shift);
        for (int d = 0; d < size_; d += line_bytes / sizeof(Element)) __builtin_prefetch(ahead + d);
        if (is_coded<Element> && shift == 0 && r == 0) {
          __builtin_prefetch(next.key_scale);
          __builtin_prefetch(next.key_scale + ops::page_size);
        }
      }
      visit(at, rows);
    }
  }

  template <int Half, class Vector, int... Index>
  [[gnu::always_inline]] static Vector zip(Vector a, Vector b,
                                           std::integer_sequence<int, Index...>) {
    constexpr int count = sizeof...(Index);
    return __builtin_shufflevector(a, b, (Index % 2 * count + Half * count / 2 + Index / 2)...);
  }

  /// A piece of each of four rows, as [lane][row].
  template <class Lane>
  [[gnu::always_inline]] static void interleave(const Element* const* rows, int at, void* out) {
    using Vector [[gnu::vector_size(piece_bytes)]] = Lane;
    constexpr auto lanes = std::make_integer_sequence<int, piece_bytes / sizeof(Lane)>();
    Vector in[4];
    WEIR_UNROLL(r, 4) std::memcpy(in + r, rows[r] + at, piece_bytes);
    const Vector even[] = {zip<0>(in[0], in[2], lanes), zip<1>(in[0], in[2], lanes)};
    const Vector odd[] = {zip<0>(in[1], in[3], lanes), zip<1>(in[1], in[3], lanes)};
    const Vector all[] = {zip<0>(even[0], odd[0], lanes), zip<1>(even[0], odd[0], lanes),
                          zip<0>(even[1], odd[1], lanes), zip<1>(even[1], odd[1], lanes)};
    std::memcpy(out, all, sizeof all);
  }

  PageHead<Element> page_;
  int size_;
  Row* rows_;
  int count_ = 0;
};

}  // namespace weir::cpu
