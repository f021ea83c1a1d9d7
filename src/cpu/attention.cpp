#include "cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

namespace weir::cpu {
namespace {

using ops::page_size;

constexpr int span_pages = 8;
constexpr int tile_queries = 48;  // Enough to pay for reading a page, and still in the L2 cache.
constexpr int few_tokens = 16;    // A tile of decode or draft tokens: its spans become tasks.

int padded_size(const ops::AttentionShape& shape) { return round_up(shape.head_size, strip_rows); }
int group_size(const ops::AttentionShape& shape) { return shape.heads / shape.kv_heads; }

/// The positions that a segment's token may see.
int visible(const ops::Segment& segment, int token) {
  return segment.position + (segment.causal ? token + 1 : segment.rows + segment.later);
}

/// The first of those that it does see.
int first_seen(const ops::Attention& op, const ops::Segment& segment, int token) {
  return std::max(op.first_position, op.window > 0 ? segment.position + token - op.window + 1 : 0);
}

template <class Element>
constexpr bool is_coded = std::is_same_v<Element, std::int8_t>;

/// One KV head of a page. Both halves are strips of 16 lanes: the keys are
/// [position / 16][dimension][16], so a score needs no fold, and the values
/// [dimension / 16][position][16]. Codes are followed by each position's two scales.
template <class Element>
struct PageHead {
  static std::size_t bytes(const ops::AttentionShape& shape) {
    const std::size_t scale = is_coded<Element> ? sizeof(float) : 0;
    return 2 * page_size * (padded_size(shape) * sizeof(Element) + scale);
  }

  PageHead(const ops::Batch& batch, const ops::Attention& op, const ops::Segment& segment, int page,
           int kv_head)
      : keys(reinterpret_cast<Element*>(op.pages[batch.pages[segment.first_page + page]] +
                                        kv_head * bytes(op.shape))),
        values(keys + page_size * padded_size(op.shape)),
        key_scales(reinterpret_cast<float*>(values + page_size * padded_size(op.shape))) {}

  float* value_scales() const { return key_scales + page_size; }

  Element* keys;
  Element* values;
  float* key_scales;
};

/// Transforms a key or a query for coded pages. Returns the factor that their product gains.
template <class Element>
int spread_outliers(const Kernels& kernels, float* x, int size) {
  if (!is_coded<Element> || size % rotation_columns != 0) return 1;
  for (int d = 0; d < size; d += rotation_columns) kernels.rotate(x + d, rotation_columns);
  return rotation_columns;
}

/// Softmax attention of some queries over some positions, before the division by `sum`.
struct Partial {
  static std::size_t floats(int queries, int width) { return round_up(queries * (width + 2), 16); }

  Partial(float* memory, int queries, int width)
      : out{memory, queries, width}, largest(out[queries]), sum(largest + queries) {}

  /// Takes in the result for the positions that follow.
  void merge(const Kernels& kernels, const Partial& later) const {
    for (int r = 0; r < out.count; ++r) {
      std::array factors{largest[r], later.largest[r]};
      largest[r] = std::max(factors[0], factors[1]);
      kernels.exponentiate(factors.data(), largest[r], 1, factors.data(), 2);
      sum[r] = sum[r] * factors[0] + later.sum[r] * factors[1];
      kernels.blend(later.out[r], factors[1], out[r], factors[0], out[r], out.width);
    }
  }

  ops::Rows out;
  float* largest;
  float* sum;
};

template <class Element>
void store_token(const Context& context, const ops::Batch& batch, const ops::Attention& op,
                 const ops::Segment& segment, int row, Scratch& scratch) {
  const int size = op.shape.head_size;
  const int position = segment.position + row - segment.first_row;
  const int offset = position % page_size;
  const int padded = padded_size(op.shape);
  const auto memory = scratch.take(padded, padded);
  const auto rounded = [&](const float* x, float* scales) -> const Element* {
    auto* out = reinterpret_cast<Element*>(memory[1]);
    if constexpr (is_coded<Element>) {
      if (x != memory[0]) std::copy_n(x, size, memory[0]);
      std::fill(memory[0] + size, memory[0] + padded, 0.F);
      scales[offset] = context.kernels.to_i8(memory[0], padded, out);
      return out;
    } else if constexpr (std::is_same_v<Element, F16>) {
      context.kernels.to_f16(x, out, size);
      return out;
    } else {
      return x;
    }
  };
  for (int head = 0; head < op.shape.kv_heads; ++head) {
    const PageHead<Element> page(batch, op, segment, position / page_size, head);
    context.normalise(op.k[row] + head * size, op.k_norm, memory[0], size);
    context.kernels.rope(op.rotations[row], memory[0], op.rotations.width / 2);
    spread_outliers<Element>(context.kernels, memory[0], size);
    const Element* key = rounded(memory[0], page.key_scales);
    Element* lane = page.keys + offset / strip_rows * size * strip_rows + offset % strip_rows;
    for (int d = 0; d < size; ++d) lane[d * strip_rows] = key[d];
    const Element* value = rounded(op.v[row] + head * size, page.value_scales());
    for (int d = 0; d < size; d += strip_rows) {
      std::copy_n(value + d, std::min(strip_rows, size - d),
                  page.values + d * page_size + offset * strip_rows);
    }
  }
}

/// One tile's work on one thread. Its queries are numbered [token][head of the group].
template <class Element>
class TileWork {
 public:
  TileWork(const Context& context, const ops::Batch& batch, const ops::Attention& op,
           const Attention::Tile& tile)
      : context_(context),
        kernels_(context.kernels),
        batch_(batch),
        op_(op),
        tile_(tile),
        size_(op.shape.head_size),
        width_(padded_size(op.shape)),
        group_(group_size(op.shape)),
        queries_(tile.tokens * group_) {}

  void run_all(Scratch& scratch) {
    const auto [first, next] = begin(scratch);
    walk(0, first);
    for (int span = 1; span < tile_.spans; ++span) {
      walk(span, next);
      first.merge(kernels_, next);
    }
    finish(first);
  }

  void run_span(int span, float* saved, Scratch& scratch) {
    begin(scratch);
    walk(span, saved_span(saved, span));
  }

  void merge_spans(float* saved) const {
    const Partial first = saved_span(saved, 0);
    for (int span = 1; span < tile_.spans; ++span) first.merge(kernels_, saved_span(saved, span));
    finish(first);
  }

 private:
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
  int visible_to(int query) const { return visible(*tile_.segment, tile_.first + query / group_); }
  int hidden_from(int query) const {
    return first_seen(op_, *tile_.segment, tile_.first + query / group_);
  }

  Partial saved_span(float* saved, int span) const {
    return {saved + tile_.saved + span * Partial::floats(queries_, width_), queries_, width_};
  }

  /// Prepares the queries, and returns room for two results.
  std::array<Partial, 2> begin(Scratch& scratch) {
    const std::size_t partial = Partial::floats(queries_, width_);
    const auto [q, scores, keep, sums, first, next] =
        scratch.take(queries_ * size_, queries_ * page_size, queries_, queries_, partial, partial);
    q_ = {q, queries_, size_};
    scores_ = {scores, queries_, page_size};
    keep_ = keep;
    sums_ = sums;
    const float scale = 1 / std::sqrt(static_cast<float>(size_));
    for (int query = 0; query < queries_; ++query) {
      context_.normalise(projected(query), op_.q_norm, q_[query], size_);
      kernels_.rope(op_.rotations[row(query)], q_[query], op_.rotations.width / 2);
      const int gain = spread_outliers<Element>(kernels_, q_[query], size_);
      kernels_.scale(q_[query], scale / gain, nullptr, q_[query], size_);
    }
    return {Partial(first, queries_, width_), Partial(next, queries_, width_)};
  }

  void walk(int span, const Partial& result) const {
    // Finite, so that a page which is wholly hidden from a query leaves its result as it was.
    std::fill_n(result.largest, queries_, std::numeric_limits<float>::lowest());
    std::fill_n(result.sum, queries_, 0.F);
    const int start = (tile_.first_span + span) * span_pages;
    const int first = std::max(start, hidden_from(0) / page_size);
    const int end = std::min(start + span_pages, divide_up(visible_to(queries_ - 1), page_size));
    for (int page = first; page < end; ++page) add_page(page, result, page == first);
  }

  void add_page(int index, const Partial& result, bool is_first) const {
    const PageHead<Element> page(batch_, op_, *tile_.segment, index, tile_.kv_head);
    const auto seen_by = [&](int query) {
      return std::min(page_size, visible_to(query) - index * page_size);
    };
    const int positions = seen_by(queries_ - 1);
    kernels_.multiply(StripProduct<Element>{
        .a = q_.data,
        .a_stride = static_cast<std::size_t>(size_),
        .rows = queries_,
        .depth = size_,
        .b = page.keys,
        .strip_stride = static_cast<std::size_t>(size_ * strip_rows),
        .strips = divide_up(positions, strip_rows),
        .c = scores_.data,
        .c_stride = page_size,
    });
    for (int query = 0; query < queries_; ++query) {
      float* scores = scores_[query];
      const int seen = seen_by(query);
      if (is_coded<Element>) kernels_.scale(scores, 1, page.key_scales, scores, seen);
      std::fill_n(scores, std::clamp(hidden_from(query) - index * page_size, 0, seen), -INFINITY);
      const float largest = std::max(result.largest[query], kernels_.maximum(scores, seen));
      keep_[query] = result.largest[query] - largest;
      result.largest[query] = largest;
      sums_[query] = kernels_.exponentiate(scores, largest, 1, scores, seen);
      if (is_coded<Element>) kernels_.scale(scores, 1, page.value_scales(), scores, seen);
      std::fill(scores + seen, scores + positions, 0.F);
    }
    kernels_.exponentiate(keep_, 0, 1, keep_, queries_);
    for (int query = 0; query < queries_; ++query) {
      result.sum[query] = result.sum[query] * keep_[query] + sums_[query];
    }
    kernels_.multiply(StripProduct<Element>{
        .a = scores_.data,
        .a_stride = page_size,
        .rows = queries_,
        .depth = positions,
        .b = page.values,
        .strip_stride = page_size * strip_rows,
        .strips = width_ / strip_rows,
        .c = result.out.data,
        .c_stride = static_cast<std::size_t>(width_),
        .keep = is_first ? nullptr : keep_,
    });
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
  const ops::Batch& batch_;
  const ops::Attention& op_;
  const Attention::Tile& tile_;
  const int size_;
  const int width_;
  const int group_;
  const int queries_;
  ops::Rows q_;
  ops::Rows scores_;
  float* keep_ = nullptr;  ///< What each query's running result shrinks by on this page.
  float* sums_ = nullptr;
};

/// Calls `body` with a value of the type that the pages hold.
template <class Body>
auto with_element(ops::KvType type, const Body& body) {
  if (type == ops::KvType::q8) return body(std::int8_t{});
  return type == ops::KvType::f16 ? body(F16{}) : body(float{});
}

}  // namespace

std::size_t Attention::page_bytes(const ops::AttentionShape& shape) {
  return with_element(shape.kv_type, [&]<class Element>(Element) {
    return shape.kv_heads * PageHead<Element>::bytes(shape);
  });
}

void Attention::run(const ops::Batch& batch, const ops::Attention& op) {
  with_element(op.shape.kv_type, [&]<class Element>(Element) { run_with<Element>(batch, op); });
}

/// Cuts the batch into tiles and tasks. Returns the floats that split tiles need for their spans.
std::size_t Attention::plan(const ops::Batch& batch, const ops::Attention& op) {
  const ops::AttentionShape& shape = op.shape;
  row_segments_.clear();
  tiles_.clear();
  tasks_.clear();
  split_tiles_.clear();
  std::size_t saved = 0;
  const int max_tokens = std::max(1, tile_queries / group_size(shape));
  for (const ops::Segment& segment : batch.segments) {
    row_segments_.insert(row_segments_.end(), segment.rows, &segment);
    const int queries = op.outputs_only ? segment.outputs : segment.rows;
    for (int kv_head = 0; kv_head < shape.kv_heads; ++kv_head) {
      for (int first = segment.rows - queries, tokens = 0; first < segment.rows; first += tokens) {
        const int left_in_page = page_size - (segment.position + first) % page_size;
        tokens = std::min({max_tokens, left_in_page, segment.rows - first});
        const int first_span = first_seen(op, segment, first) / (span_pages * page_size);
        const int spans = divide_up(visible(segment, first), span_pages * page_size) - first_span;
        const int tile = static_cast<int>(tiles_.size());
        tiles_.push_back({&segment, kv_head, first, tokens, first_span, spans, saved});
        if (spans == 1 || queries > few_tokens || context_.pool.size() == 1) {
          tasks_.push_back({tile, all_spans});
          continue;
        }
        for (int span = 0; span < spans; ++span) tasks_.push_back({tile, span});
        split_tiles_.push_back(tile);
        saved += spans * Partial::floats(tokens * group_size(shape), padded_size(shape));
      }
    }
  }
  return saved;
}

template <class Element>
void Attention::run_with(const ops::Batch& batch, const ops::Attention& op) {
  float* saved = shared_.take(plan(batch, op))[0];
  const auto work = [&](int tile) { return TileWork<Element>(context_, batch, op, tiles_[tile]); };
  ThreadPool& pool = context_.pool;

  pool.run(op.k.count, [&](int row, int thread) {
    store_token<Element>(context_, batch, op, *row_segments_[row], row, context_.scratch[thread]);
  });
  pool.run(static_cast<int>(tasks_.size()), [&](int index, int thread) {
    const Task task = tasks_[index];
    if (task.span == all_spans) {
      work(task.tile).run_all(context_.scratch[thread]);
    } else {
      work(task.tile).run_span(task.span, saved, context_.scratch[thread]);
    }
  });
  pool.run(static_cast<int>(split_tiles_.size()),
           [&](int index, int) { work(split_tiles_[index]).merge_spans(saved); });
}

}  // namespace weir::cpu
