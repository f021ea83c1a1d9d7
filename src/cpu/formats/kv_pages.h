// Attention's keys and values, for one KV head of one page.
//
// Both are strips of 16 lanes, as StripProduct reads them. The keys' lanes are positions, so a
// score needs no fold, and the values' lanes are dimensions. Codes are followed by each position's
// scales.
//
// Sparse attention keeps both as plain rows instead, and gathers those that a query sees.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/integers.h"
#include "cpu/kernels/kernels.h"
#include "ops/attention.h"

namespace weir::cpu {

template <class Element>
constexpr bool is_coded = std::is_same_v<Element, std::int8_t>;

inline int padded_size(const ops::AttentionShape& shape) {
  return round_up(shape.head_size, strip_rows);
}

inline bool is_sparse(const ops::AttentionShape& shape) { return shape.indexer.heads > 0; }

/// Transforms a key or a query for coded pages, as far as it has whole runs of 64 dimensions. Their
/// product stays as it was.
inline void spread_outliers(const Kernels& kernels, float* x, int size) {
  const int whole = size / rotation_columns * rotation_columns;
  for (int d = 0; d < whole; d += rotation_columns) kernels.rotate(x + d, rotation_columns);
  kernels.scale(x, 0.125F, nullptr, x, whole);
}

template <class Element>
class PageHead {
 public:
  static std::size_t bytes(const ops::AttentionShape& shape) {
    const std::size_t scale = is_coded<Element> ? sizeof(float) : 0;
    return 2 * ops::page_size * (padded_size(shape) * sizeof(Element) + scale);
  }

  PageHead(const ops::Attention& op, int page, int kv_head)
      : PageHead(op.shape, op.pages[page] + kv_head * bytes(op.shape)) {}
  PageHead(const ops::AttentionShape& shape, void* memory)
      : size_(padded_size(shape)),
        has_rows_(is_sparse(shape)),
        keys_(static_cast<Element*>(memory)) {}

  Element* keys() const { return keys_; }
  Element* values() const { return keys_ + ops::page_size * size_; }
  float* key_scales() const { return reinterpret_cast<float*>(values() + ops::page_size * size_); }
  float* value_scales() const { return key_scales() + ops::page_size; }

  /// These take a padded vector, and room for as many floats.
  void put_key(const Kernels& kernels, int offset, const float* key, float* room) const {
    const Element* from = rounded(kernels, key, room, key_scales() + offset);
    if (has_rows_) return put_row(from, keys(), offset);
    Element* to = keys() + offset / strip_rows * size_ * strip_rows + offset % strip_rows * run;
    for (int d = 0, size = size_; d < size; d += run) {
      std::memcpy(to + d * strip_rows, from + d, run * sizeof(Element));
    }
  }

  void put_value(const Kernels& kernels, int offset, const float* value, float* room) const {
    const Element* from = rounded(kernels, value, room, value_scales() + offset);
    if (has_rows_) return put_row(from, values(), offset);
    Element* to = values() + offset / run * run * strip_rows + offset % run;
    for (int d = 0, size = size_; d < size; d += strip_rows, to += ops::page_size * strip_rows) {
      for (int i = 0; i < strip_rows; ++i) to[i * run] = from[d + i];
    }
  }

 private:
  static constexpr int run = is_coded<Element> ? quad_columns : 1;  ///< The elements of a lane.

  const Element* rounded(const Kernels& kernels, const float* x, float* room, float* scale) const {
    auto* out = reinterpret_cast<Element*>(room);
    if constexpr (std::is_same_v<Element, float>) return x;
    if constexpr (std::is_same_v<Element, F16>) kernels.to_f16(x, out, size_);
    if constexpr (is_coded<Element>) *scale = kernels.to_i8(x, size_, out);
    return out;
  }

  void put_row(const Element* from, Element* rows, int offset) const {
    std::copy_n(from, size_, rows + offset * size_);
  }

  int size_;
  bool has_rows_;
  Element* keys_;
};

}  // namespace weir::cpu
