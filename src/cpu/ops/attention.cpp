#include "cpu/ops/attention.h"

#include <algorithm>

#include "cpu/ops/attention_tile.h"

namespace weir::cpu {
namespace {

using ops::page_size;

constexpr int tile_queries = 48;  // Enough to pay for reading a page, and still in the L2 cache.
constexpr int few_tokens = 16;    // A tile of decode or draft tokens: its spans become tasks.

template <class Element>
void store_token(const Context& context, const ops::Batch& batch, const ops::Attention& op,
                 const ops::Segment& segment, int row, int head, Scratch& scratch) {
  const int size = op.shape.head_size;
  const int padded = padded_size(op.shape);
  const int position = segment.position + row - segment.first_row;
  const PageHead<Element> page(op, batch.pages[segment.first_page + position / page_size], head);
  const auto [x, room] = scratch.take(padded, padded);
  std::fill(x + size, x + padded, 0.F);
  context.normalise(op.k[row] + head * size, op.k_norm, x, size);
  context.kernels.rope(op.rotations[row], x, op.rotations.width / 2);
  if (is_coded<Element>) spread_outliers(context.kernels, x, size);
  page.put_key(context.kernels, position % page_size, x, room);
  std::copy_n(op.v[row] + head * size, size, x);
  page.put_value(context.kernels, position % page_size, x, room);
}

/// Calls `body` with a value of the type that the pages hold.
template <class Body>
auto with_element(ops::KvType type, const Body& body) {
  if (type == ops::KvType::q8) return body(std::int8_t{});
  return type == ops::KvType::f16 ? body(F16{}) : body(float{});
}

std::size_t kv_bytes(const ops::AttentionShape& shape) {
  return with_element(shape.kv_type, [&]<class Element>(Element) {
    return shape.kv_heads * PageHead<Element>::bytes(shape);
  });
}

}  // namespace

std::size_t Attention::page_bytes(const ops::AttentionShape& shape) {
  return kv_bytes(shape) + Indexer::page_bytes(shape);
}

void Attention::run(const ops::Batch& batch, const ops::Attention& op) {
  if (is_sparse(op.shape))
    indexer_.run(batch, op, {op.pages.base + kv_bytes(op.shape), op.pages.stride});
  with_element(op.shape.kv_type, [&]<class Element>(Element) { run_with<Element>(batch, op); });
}

/// Cuts the batch into tiles and tasks. Returns the floats that split tiles need for their spans.
std::size_t Attention::plan(const ops::Batch& batch, const ops::Attention& op) {
  const ops::AttentionShape& shape = op.shape;
  tiles_.clear();
  tasks_.clear();
  split_tiles_.clear();
  bytes_ = 0;
  std::size_t saved = 0;
  const int max_tokens = std::max(1, tile_queries / group_size(shape));
  for (const ops::Segment& segment : batch.segments) {
    const int dense_rows =
        is_sparse(shape) ? shape.indexer.dense_positions() - segment.position : segment.rows;
    const int queries = op.outputs_only ? segment.outputs : segment.rows;
    bytes_ += kv_bytes(shape) * divide_up(visible(op, segment, segment.rows - 1), page_size);
    for (int kv_head = 0; kv_head < shape.kv_heads; ++kv_head) {
      for (int first = segment.rows - queries, tokens = 0; first < segment.rows; first += tokens) {
        const int left_in_page = page_size - (segment.position + first) % page_size;
        const auto* blocks =
            first < dense_rows ? nullptr : indexer_.chosen(segment.first_row + first);
        tokens =
            blocks ? 1
                   : std::min({max_tokens, left_in_page, segment.rows - first, dense_rows - first});
        const int first_span = first_seen(op, segment, first) / span_size;
        const int spans = divide_up(visible(op, segment, first), span_size) - first_span;
        const int tile = static_cast<int>(tiles_.size());
        tiles_.push_back({&segment, kv_head, first, tokens, first_span, spans, saved, blocks});
        const bool is_whole = queries > few_tokens || context_.pool.size() == 1;
        // Each task prepares the queries, so a long context's take several spans.
        const int each = is_whole ? spans : divide_up(spans, 8 * context_.pool.size());
        for (int span = 0; span < spans; span += each) {
          tasks_.push_back({tile, span, std::min(each, spans - span)});
        }
        if (each == spans) continue;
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
    for (int head = 0; head < op.shape.kv_heads; ++head) {
      store_token<Element>(context_, batch, op, batch.segment_of(row), row, head,
                           context_.scratch[thread]);
    }
  });
  const auto attend = [&](int index, int thread) {
    const auto [tile, first_span, spans] = tasks_[index];
    if (spans == tiles_[tile].spans) {
      work(tile).run_all(context_.scratch[thread]);
    } else {
      work(tile).run_spans(first_span, spans, saved, context_.scratch[thread]);
    }
  };
  pool.run(static_cast<int>(tasks_.size()), attend, {.bytes = bytes_});
  pool.run(static_cast<int>(split_tiles_.size()),
           [&](int index, int) { work(split_tiles_[index]).merge_spans(saved); });
}

}  // namespace weir::cpu
