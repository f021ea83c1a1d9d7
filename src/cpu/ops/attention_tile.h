// One tile of attention on one thread.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "cpu/formats/gathered_span.h"
#include "cpu/formats/kv_pages.h"
#include "cpu/ops/attention.h"

namespace weir::cpu {

constexpr int span_size = span_pages * ops::page_size;

inline int group_size(const ops::AttentionShape& shape) { return shape.heads / shape.kv_heads; }

/// How many positions a segment's token may see.
inline int visible(const ops::Attention& op, const ops::Segment& segment, int token) {
  const int all = segment.position + (segment.causal ? token + 1 : segment.rows + segment.later);
  const auto [heads, head_size, ratio, blocks, turned] = op.shape.indexer;
  return heads == 0 ? all : std::min(all, blocks * ratio + all % ratio);
}

/// The first of those that it does see.
inline int first_seen(const ops::Attention& op, const ops::Segment& segment, int token) {
  return std::max(op.first_position, op.window > 0 ? segment.position + token - op.window + 1 : 0);
}

/// Softmax attention of some queries over some positions, before the division by `sum`.
struct Partial {
  static std::size_t floats(int queries, int width) { return round_up(queries * (width + 4), 16); }

  Partial(float* memory, int queries, int width)
      : out{memory, queries, width}, largest(out[queries]), sum(largest + queries) {}

  /// Takes in the result for the positions that follow.
  void merge(const Kernels& kernels, const Partial& later) const {
    float* const factors = sum + out.count;
    for (int r = 0; r < out.count; ++r) {
      const float both = std::max(largest[r], later.largest[r]);
      factors[2 * r] = largest[r] - both;
      factors[2 * r + 1] = later.largest[r] - both;
      largest[r] = both;
    }
    kernels.exponentiate(factors, 0, 1, factors, 2 * out.count);
    for (int r = 0; r < out.count; ++r) {
      sum[r] = sum[r] * factors[2 * r] + later.sum[r] * factors[2 * r + 1];
      kernels.blend(later.out[r], factors[2 * r + 1], out[r], factors[2 * r], out[r], out.width);
    }
  }

  ops::Rows out;
  float* largest;
  float* sum;
};

/// Its queries are numbered [token][head of the group].
template <class Element>
class TileWork {
 public:
  TileWork(const Context& context, const ops::Batch& batch, const ops::Attention& op,
           const Attention::Tile& tile)
      : context_(context),
        kernels_(context.kernels),
        op_(op),
        tile_(tile),
        pages_(batch.pages + tile.segment->first_page),
        size_(op.shape.head_size),
        width_(padded_size(op.shape)),
        group_(group_size(op.shape)),
        queries_(tile.tokens * group_),
        positions_(visible(op, *tile.segment, tile.first + tile.tokens - 1)) {}

  void run_all(Scratch& scratch) {
    const auto [first, next] = begin(scratch);
    walk(0, first);
    for (int span = 1; span < tile_.spans; ++span) {
      walk(span, next);
      first.merge(kernels_, next);
    }
    finish(first);
  }

  void run_spans(int first, int count, float* saved, Scratch& scratch) {
    begin(scratch);
    for (int span = first; span < first + count; ++span) walk(span, saved_span(saved, span));
  }

  void merge_spans(float* saved) const {
    const Partial first = saved_span(saved, 0);
    for (int span = 1; span < tile_.spans; ++span) first.merge(kernels_, saved_span(saved, span));
    finish(first);
  }

 private:
  static constexpr int page_size = ops::page_size;
  static constexpr int score_stride = span_size + strip_rows;  // Rows then share no cache sets.
  static constexpr int code_stride = span_size + line_bytes;
  using Factor = std::conditional_t<is_coded<Element>, std::int8_t, float>;

  int row(int query) const { return tile_.segment->first_row + tile_.first + query / group_; }
  int query_row(int query) const {
    const ops::Segment& segment = *tile_.segment;
    if (!op_.outputs_only) return row(query);
    return row(query) - (segment.first_row + segment.rows) + segment.first_output + segment.outputs;
  }
  int head(int query) const { return tile_.kv_head * group_ + query % group_; }
  const float* projected(int query) const {
    return op_.q[query_row(query)] + head(query) * size_ * (op_.shape.gated ? 2 : 1);
  }

  int first_seen_by(int token) const {
    return tile_.blocks && tile_.blocks[0] > 0
               ? 0
               : first_seen(op_, *tile_.segment, tile_.first + token);
  }

  /// Past the last page, it is the last.
  PageHead<Element> page(int index) const {
    if (gathered_) return gathered_->page();
    return {op_, pages_[std::min(index, (positions_ - 1) / page_size)], tile_.kv_head};
  }
  int positions_in(int page) const { return std::min(page_size, positions_ - page * page_size); }

  Partial saved_span(float* saved, int span) const {
    return {saved + tile_.saved + span * Partial::floats(queries_, width_), queries_, width_};
  }

  /// Prepares the queries, and returns room for two results.
  std::array<Partial, 2> begin(Scratch& scratch) {
    const std::size_t partial = Partial::floats(queries_, width_);
    const auto [q, unrounded, scores, codes, q_scales, q_sums, page_scales, value_scales, first,
                next, gathered] =
        scratch.take(queries_ * width_, width_, queries_ * score_stride,
                     queries_ * code_stride / sizeof(float), queries_, queries_,
                     queries_ * span_pages, span_size, partial, partial,
                     is_sparse(op_.shape) ? GatheredSpan<Element>::floats(op_.shape) : 0);
    if (is_sparse(op_.shape)) gathered_.emplace(op_.shape, gathered);
    q_ = reinterpret_cast<Factor*>(q);
    scores_ = scores;
    coded_ = {q_scales, reinterpret_cast<std::int32_t*>(q_sums),
              reinterpret_cast<std::int8_t*>(codes), page_scales, value_scales};
    const float scale = 1 / std::sqrt(static_cast<float>(size_));
    for (int query = 0; query < queries_; ++query) {
      // A head's parts of the tokens' rows lie too far apart for the processor to foresee.
      const int ahead = std::min(query + 8, queries_ - 1);
      for (int d = 0; d < size_; d += strip_rows) __builtin_prefetch(projected(ahead) + d);
      float* x = is_coded<Element> ? unrounded : q + query * width_;
      context_.normalise(projected(query), op_.q_norm, x, size_);
      kernels_.rope(op_.rotations[row(query)], x, op_.rotations.width / 2);
      std::fill(x + size_, x + width_, 0.F);
      if constexpr (is_coded<Element>) {
        std::int8_t* rounded = q_ + query * width_;
        spread_outliers(kernels_, x, size_);
        coded_.q_scales[query] = kernels_.to_i8(x, width_, rounded) * scale;
        int sum = 0;
        for (int d = 0; d < width_; d += strip_rows) {
          sum += std::accumulate(rounded + d, rounded + d + strip_rows, 0);
        }
        coded_.q_sums[query] = sum;
      } else {
        kernels_.scale(x, scale, nullptr, x, size_);
      }
    }
    return {Partial(first, queries_, width_), Partial(next, queries_, width_)};
  }

  /// All the span's scores, then one softmax for each query, then all its values. Each product asks
  /// for the memory of the next.
  void walk(int span, const Partial& result) {
    const int start = (tile_.first_span + span) * span_pages;
    const int first = std::max(start, first_seen_by(0) / page_size);
    const int end = std::min(start + span_pages, divide_up(positions_, page_size));
    if (gathered_) list_rows(first * page_size, std::min(end * page_size, positions_));
    for (int index = first; index < end; ++index) {
      if (gathered_) gathered_->gather_keys(index - first);
      score(index, index - first, index + 1 < end ? page(index + 1).keys() : page(first).values());
    }
    for (int token = 0, query = 0; token < tile_.tokens; ++token) {
      const int base = first * page_size;
      const int last = std::min(visible(op_, *tile_.segment, tile_.first + token), end * page_size);
      const int hidden = std::clamp(first_seen_by(token), base, last);
      for (int member = 0; member < group_; ++member, ++query) {
        weigh(query, hidden - base, last - base, end - first, result);
      }
    }
    for (int index = first; index < end; ++index) {
      if (gathered_) gathered_->gather_values(index - first);
      blend(index, index - first, index + 1 < end ? page(index + 1).values() : page(end).keys(),
            result.out);
    }
  }

  /// Finds where some of the positions that the tile sees really are.
  void list_rows(int first, int end) {
    const int run = tile_.blocks ? op_.shape.indexer.ratio : page_size;
    gathered_->clear();
    for (int at = first, block = first / run; at < end; at += run, ++block) {
      const int position = tile_.blocks ? tile_.blocks[block] * run : at;
      gathered_->add({op_, pages_[position / page_size], tile_.kv_head}, position % page_size,
                     std::min(run, end - at));
    }
  }

  void score(int index, int place, const Element* next) const {
    const PageHead<Element> head = page(index);
    const int positions = positions_in(index);
    const StripProduct<Element, Factor> product{
        .a = q_,
        .a_stride = static_cast<std::size_t>(width_),
        .rows = queries_,
        .depth = is_coded<Element> ? width_ : size_,
        .b = head.keys(),
        .strip_stride = static_cast<std::size_t>(width_ * strip_rows),
        .strips = divide_up(positions, strip_rows),
        .c = scores_ + place * page_size,
        .c_stride = score_stride,
        .next = next};
    if constexpr (is_coded<Element>) {
      const float* ahead = page(index + 1).key_scales();
      for (int i = 0; i < 2 * page_size; i += strip_rows) __builtin_prefetch(ahead + i);
      kernels_.score_codes({product, coded_.q_sums, coded_.q_scales, head.key_scales()});
      float* scales = coded_.value_scales + place * page_size;
      std::fill(std::copy_n(head.value_scales(), positions, scales), scales + page_size, 0.F);
    } else {
      kernels_.multiply(product);
    }
  }

  /// The query sees its scores from `hidden` up to `seen`.
  void weigh(int query, int hidden, int seen, int pages, const Partial& result) const {
    float* scores = scores_ + query * score_stride;
    std::fill_n(scores, hidden, -INFINITY);
    // Finite, so that a span which is wholly hidden from a query adds nothing to it.
    const float largest = result.largest[query] =
        std::max(std::numeric_limits<float>::lowest(), kernels_.maximum(scores, seen));
    std::fill(scores + seen, scores + pages * page_size, is_coded<Element> ? -INFINITY : 0.F);
    if constexpr (is_coded<Element>) {
      result.sum[query] = kernels_.weigh_codes(
          {scores, largest, coded_.value_scales, pages, coded_.weights + query * code_stride,
           coded_.page_scales + query, static_cast<std::size_t>(queries_)});
    } else {
      result.sum[query] = kernels_.exponentiate(scores, largest, 1, scores, seen);
    }
  }

  void blend(int index, int place, const Element* next, ops::Rows out) const {
    StripProduct<Element, Factor> product{.rows = queries_,
                                          .depth = positions_in(index),
                                          .b = page(index).values(),
                                          .strip_stride = page_size * strip_rows,
                                          .strips = width_ / strip_rows,
                                          .c = out.data,
                                          .c_stride = static_cast<std::size_t>(width_),
                                          .add = place > 0,
                                          .next = next};
    if constexpr (is_coded<Element>) {
      product.a = coded_.weights + place * page_size;
      product.a_stride = code_stride;
      product.depth = round_up(product.depth, strip_rows);
      kernels_.blend_codes({product, coded_.page_scales + place * queries_});
    } else {
      product.a = scores_ + place * page_size;
      product.a_stride = score_stride;
      kernels_.multiply(product);
    }
  }

  void finish(const Partial& result) const {
    for (int query = 0; query < queries_; ++query) {
      float* out = op_.out[query_row(query)] + head(query) * size_;
      kernels_.scale(result.out[query], 1 / result.sum[query], nullptr, out, size_);
      if (op_.shape.gated) kernels_.sigmoid_gate(projected(query) + size_, out, out, size_);
    }
  }

  const Context& context_;
  const Kernels& kernels_;
  const ops::Attention& op_;
  const Attention::Tile& tile_;
  const std::int32_t* const pages_;
  const int size_;
  const int width_;
  const int group_;
  const int queries_;
  const int positions_;  ///< That the last query sees.
  std::optional<GatheredSpan<Element>> gathered_;
  Factor* q_ = nullptr;
  float* scores_ = nullptr;
  struct {
    float* q_scales;
    std::int32_t* q_sums;
    std::int8_t* weights;
    float* page_scales;   ///< [page][query]
    float* value_scales;  ///< Of the span.
  } coded_{};
};

}  // namespace weir::cpu
