// Paged flash attention. A thread block walks the pages for a tile of queries: over the whole
// context in prefill, and over one span of it in decode, after which another kernel merges the
// spans. In sparse attention a tile is one token's queries, and its keys are gathered by block.
#pragma once

#include "cuda/kernels/attention_store.h"

namespace weir::cuda::kernels {

/// The positions that a query sees, from `first` up to `end`.
struct VisibleRange {
  WEIR_DEVICE VisibleRange(const ops::Attention& op, const ops::Segment& segment, int position)
      : first(greater(op.first_position, op.window > 0 ? position - op.window + 1 : 0)),
        end(segment.causal ? position + 1 : segment.position + segment.rows + segment.later) {}

  int first;
  int end;
};

/// As VisibleRange, but sparse attention numbers the keys of a query's blocks from 0 on.
class SeenKeys : public VisibleRange {
 public:
  WEIR_DEVICE SeenKeys(const AttentionArgs& args, const Found& found, int token)
      : VisibleRange(args.op, found.segment, found.queries.position + token),
        ratio_(args.op.shape.indexer.ratio) {
    if (!found.queries.sparse) return;
    blocks_ = chosen_blocks(args, found.queries.first_row + token);
    end = lesser(end / ratio_, args.op.shape.indexer.blocks) * ratio_ + end % ratio_;
    first = 0;
    while (first < end && position(first) < args.op.first_position) ++first;
  }

  WEIR_DEVICE int position(int key) const {
    return blocks_ ? load(blocks_ + key / ratio_) * ratio_ + key % ratio_ : key;
  }

 private:
  const std::int32_t* blocks_ = nullptr;
  int ratio_;
};

/// What a dimension of a head's result is multiplied by.
WEIR_DEVICE float output_gate(const ops::Attention& op, int row, int head, int d) {
  const int size = op.shape.head_size;
  return sigmoid(op.shape.gated && d < size ? load(row_of(op.q, row) + (2 * head + 1) * size + d)
                                            : INFINITY);
}

/// Writes one head's results.
class HeadOutput {
 public:
  WEIR_DEVICE HeadOutput(const ops::Attention& op, int row, int head, float sum)
      : size_(op.shape.head_size),
        factor_(sum == 0 ? 0 : 1 / sum),
        out_(row_of(op.out, row) + head * size_) {}

  WEIR_DEVICE float finish(float value, float gate) const { return value * factor_ * gate; }

  WEIR_DEVICE void write(int d, float finished) const {
    if (d < size_) store(out_ + d, finished);
  }

 private:
  int size_;
  float factor_;
  float* out_;
};

/// Eight values of a page of 8 bits.
struct QuantisedEight {
  QuantisedEight() = default;

  WEIR_DEVICE QuantisedEight(const PageHead& page, int part, int size, int column)
      : codes(load(as<Words<2>>(page.row<std::int8_t>(part, size) + column))),
        scale(load(page.scale(part, size))) {}

  /// As f16s, or unless `seen`, zeros. A byte under 0x64 is an f16 of 1,024 more than it.
  WEIR_DEVICE Words<4> widen(bool seen) const {
    const Word factor = seen ? pack_f16(scale, scale) : 0;
    Words<4> pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Word raised = permute(codes[i / 2] ^ 0x80808080, 0x64, i % 2 ? 0x4342 : 0x4140);
      pairs[i] = multiply_f16(subtract_f16(raised, 0x64806480), factor);
    }
    return pairs;
  }

  Words<2> codes;
  float scale;
};

/// Starts a tile of keys and values on its way. Positions that no query sees become zeros, since
/// they may hold anything. `page_of(r)` is for the tile's position r.
template <int Size, class PageOf>
WEIR_DEVICE void stage_tile(Half (&to)[2][tile_positions][Size + half_padding],
                            const PageOf& page_of, ops::KvType type, int first, int end) {
  constexpr int row_pieces = Size / 8;
  constexpr int pass_rows = attention_warps * warp_size / row_pieces;
  constexpr int passes = tile_positions / pass_rows;
  const int top = thread_index() / row_pieces;
  const int column = thread_index() % row_pieces * 8;
  if (type == ops::KvType::f16) {
#pragma unroll 2
    for (int r = top; r < tile_positions; r += pass_rows) {
      const bool seen = r >= first && r < end;
      const PageHead page = page_of(r);
      copy_async(&to[0][r][column], page.row<Half>(0, Size) + column, seen);
      copy_async(&to[1][r][column], page.row<Half>(1, Size) + column, seen);
    }
    return;
  }
#pragma unroll 1
  for (int part = 0; part < 2; ++part) {
    QuantisedEight pieces[passes];
#pragma unroll
    for (int i = 0; i < passes; ++i) pieces[i] = {page_of(top + i * pass_rows), part, Size, column};
#pragma unroll
    for (int i = 0; i < passes; ++i) {
      const int r = top + i * pass_rows;
      *as<Words<4>>(&to[part][r][column]) = pieces[i].widen(r >= first && r < end);
    }
  }
}

/// A warp's 16 queries. A lane has two of them, and a quarter of each one's sum. A tile that a
/// query does not see leaves its bits as they are.
template <int Size>
struct RunningSoftmax {
  /// Turns a tile's scores into weights, and brings what came before to their scale. `first` and
  /// `end` are each query's sight, from the tile's start.
  template <int N>
  WEIR_DEVICE void weigh(float (&scores)[N][4], const int (&first)[2], const int (&end)[2]) {
    if (ballot(greater(first[0], first[1]) > 0 || lesser(end[0], end[1]) < 8 * N)) {
#pragma unroll
      for (int e = 0; e < 4 * N; ++e) {
        const int position = e / 4 * 8 + 2 * lane_t() + e % 2;
        if (position < first[e % 4 / 2] || position >= end[e % 4 / 2])
          scores[e / 4][e % 4] = -INFINITY;
      }
    }
    float keep[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float top = largest[r];
#pragma unroll
      for (int e = 0; e < 2 * N; ++e) top = fmaxf(top, scores[e / 2][2 * r + e % 2]);
      top = fold_lanes<Fold::largest, 4>(top);
      keep[r] = fast_exp2(largest[r] - top);
      largest[r] = top;
      sums[r] *= keep[r];
#pragma unroll
      for (int e = 0; e < 2 * N; ++e) {
        float& score = scores[e / 2][2 * r + e % 2];
        score = fast_exp2(score - top);
        sums[r] += score;
      }
    }
    if (ballot(keep[0] != 1 || keep[1] != 1)) {
#pragma unroll
      for (int e = 0; e < Size / 2; ++e) out[e / 4][e % 4] *= keep[e % 4 / 2];
    }
  }

  WEIR_DEVICE void take(const Half (*queries)[Size + half_padding],
                        const Half (&tile)[2][tile_positions][Size + half_padding],
                        const int (&first)[2], const int (&end)[2]) {
    float scores[4][4] = {};
#pragma unroll
    for (int d = 0; d < Size; d += 16) {
      const Words<4> left = load_left(queries, d);
      multiply_transposed(scores, left, tile[0], d);
      multiply_transposed(scores + 2, left, tile[0] + 16, d);
    }
    weigh(scores, first, end);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Words<4> left = as_left(scores[2 * half], scores[2 * half + 1]);
#pragma unroll
      for (int d = 0; d < Size; d += 16) multiply(out + d / 8, left, tile[1] + 16 * half, d);
    }
  }

  float out[Size / 8][4] = {};
  float largest[2] = {-1e30F, -1e30F};
  float sums[2] = {};
};

/// What one thread block computes: a tile of one KV head's queries, over one span.
struct AttentionTask : Found {
  WEIR_DEVICE explicit AttentionTask(const AttentionArgs& args)
      : Found(args, block_index() / args.op.shape.kv_heads,
              [&](const Queries& of) { return of.tasks(args.kind); }),
        kv_head(block_index() % args.op.shape.kv_heads),
        group(args.op.shape.heads / args.op.shape.kv_heads),
        span(index % queries.spans),
        // The last tiles of a causal prompt have the most to do, so they go first.
        first_query((queries.tiles(args.kind) - 1 - index / queries.spans) *
                    queries.tile_size(args.kind)),
        count(args.kind == Segments::sparse ? first_query + group : queries.tokens * group) {}

  // Of a query of the tile. The last one stands in for those past the end.
  WEIR_DEVICE int token(int query) const { return lesser(first_query + query, count - 1) / group; }
  WEIR_DEVICE int head(int query) const { return kv_head * group + (first_query + query) % group; }

  WEIR_DEVICE VisibleRange window(const ops::Attention& op, int query) const {
    return {op, segment, queries.position + token(query)};
  }

  WEIR_DEVICE const Half* query_in(const AttentionArgs& args, int query, int size) const {
    const std::size_t row = queries.first_row + token(query);
    return as<Half>(args.queries) + (row * args.op.shape.heads + head(query)) * size;
  }

  int kv_head;
  int group;
  int span;
  int first_query;
  int count;  ///< No query of the tile is past it.
};

/// The tile's queries that this lane has.
WEIR_DEVICE int own_query(int r) { return 16 * warp_index() + lane_g() + 8 * r; }

template <int Size>
WEIR_DEVICE void write_results(const AttentionArgs& args, RunningSoftmax<Size>& softmax) {
  const AttentionTask task(args);  // Again, as the walk has no registers to spare.
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float sum = fold_lanes<Fold::sum, 4>(softmax.sums[r]);
    if (task.first_query + own_query(r) >= task.count) continue;
    const int token = task.token(own_query(r));
    const int head = task.head(own_query(r));
    if (task.queries.split) {
      auto* to = as<Floats<2>>(task.partials(args, token, head) + task.span * partial_floats(Size));
#pragma unroll
      for (int n = 0; n < Size / 8; ++n) {
        store(to + 4 * n + lane_t(), {{softmax.out[n][2 * r], softmax.out[n][2 * r + 1]}});
      }
      if (lane_t() == 0) store(to + Size / 2, {{softmax.largest[r], sum}});
      continue;
    }
    const ops::Attention& op = args.op;
    const int row = task.queries.first_row + token;
    const HeadOutput output(op, row, head, sum);
    const auto column = [](int e) { return e / 2 * 8 + 2 * lane_t() + e % 2; };
    constexpr int run = 16;  // Gates that are read before any is used, so that their loads overlap.
#pragma unroll
    for (int first = 0; first < Size / 4; first += run) {
      float values[run];
#pragma unroll
      for (int e = 0; e < run; ++e) {
        values[e] = output.finish(softmax.out[(first + e) / 2][2 * r + e % 2],
                                  output_gate(op, row, head, column(first + e)));
      }
#pragma unroll
      for (int e = 0; e < run; ++e) output.write(column(first + e), values[e]);
    }
  }
}

template <int Size, bool Sparse>
WEIR_DEVICE void attention(const AttentionArgs& args) {
  let_next_start();
  const ops::Attention& op = args.op;
  const AttentionTask task(args);
  if (task.missing) return await_earlier();
  if constexpr (Sparse) await_earlier();
  const auto keys_of = [&](int query) {
    if constexpr (Sparse) {
      return SeenKeys(args, task, task.token(query));
    } else {
      return task.window(op, query);
    }
  };
  const auto keys = keys_of(0);
  int first = keys.first;
  int end = keys_of(tile_queries - 1).end;
  if (task.queries.split) {
    first = greater(first, span_start(task.span));
    end = lesser(end, span_start(task.span + 1));
    if (first >= end) return await_earlier();
    if (!Sparse && warp_index() == 0) {
      prefetch(PageHead(args, task.segment, first, task.kv_head).base, page_head_bytes(op.shape));
    }
  }
  await_earlier();

  AttentionShared<Size>& shared = shared_memory<AttentionShared<Size>>();
  const int used = round_up(lesser(tile_queries, task.count - task.first_query), 16);
  for (int i = thread_index(); i < used * Size / 8; i += attention_warps * warp_size) {
    const int query = i / (Size / 8);
    const int column = i % (Size / 8) * 8;
    copy_async(&shared.queries[query][column], task.query_in(args, query, Size) + column);
  }

  const VisibleRange windows[] = {keys_of(own_query(0)), keys_of(own_query(1))};
  RunningSoftmax<Size> softmax;
  // Each turn starts the next tile on its way, and takes the one that has come.
  for (int next = first / tile_positions * tile_positions; next - tile_positions < end;
       next += tile_positions) {
    await_copies();
    sync_block();
    if (next < end) {
      const auto stage = [&](const auto& page_of) {
        stage_tile<Size>(shared.tiles[next / tile_positions % 2], page_of, op.shape.kv_type,
                         first - next, end - next);
      };
      if constexpr (Sparse) {
        // Each lane looks one key up, so the warp waits for the two tables only once.
        const int key = lesser(greater(next + lane_index(), first), end - 1);
        const Word place = place_of(args, task.segment, keys.position(key));
        stage([&](int r) { return PageHead(args, shuffle_word(place, r), task.kv_head); });
      } else {
        const PageHead page(args, task.segment, next, task.kv_head);
        stage([&](int r) { return page.later(r); });
      }
    }
    if (next <= first || 16 * warp_index() >= used) continue;
    const int at = next - tile_positions;
    softmax.take(shared.queries + 16 * warp_index(), shared.tiles[at / tile_positions % 2],
                 {windows[0].first - at, windows[1].first - at},
                 {windows[0].end - at, windows[1].end - at});
  }
  write_results(args, softmax);
}

/// A thread block for each head of each token that was split, and a thread for each dimension.
WEIR_DEVICE void attention_merge(const AttentionArgs& args) {
  let_next_start();
  const ops::Attention& op = args.op;
  const int head = block_index() % op.shape.heads;
  const Found found(args, block_index() / op.shape.heads,
                    [](const Queries& queries) { return queries.split ? queries.tokens : 0; });
  const int size = padded_head(op.shape.head_size);
  await_earlier();
  if (thread_index() >= size) return;
  const float gate = output_gate(op, found.queries.first_row + found.index, head, thread_index());
  const SeenKeys visible(args, found, found.index);
  const int first = span_of(visible.first);
  const int end = visible.first < visible.end ? span_of(visible.end - 1) + 1 : first;
  const float* partials = found.partials(args, found.index, head);

  float largest = -INFINITY;
  for (int span = first + lane_index(); span < end; span += warp_size) {
    largest = fmaxf(largest, load(partials + span * partial_floats(size) + size));
  }
  largest = fold_lanes<Fold::largest>(largest);
  float sum = 0;
  float value = 0;
#pragma unroll 16
  for (int span = first; span < end; ++span) {
    const float* partial = partials + span * partial_floats(size);
    const Floats<2> tail = load(as<Floats<2>>(partial + size));
    const float weight = fast_exp2(tail[0] - largest);
    sum = fmaf(tail[1], weight, sum);
    value = fmaf(load(partial + thread_index()), weight, value);
  }
  const HeadOutput output(op, found.queries.first_row + found.index, head, sum);
  output.write(thread_index(), output.finish(value, gate));
}

/// For f32 pages, which the tensor cores would round: a warp for each head of each token.
WEIR_DEVICE void attention_exact(const AttentionArgs& args) {
  await_inputs();
  const ops::Attention& op = args.op;
  const int task = block_index() * attention_warps + warp_index();
  const int head = task % op.shape.heads;
  const Found found(args, task / op.shape.heads,
                    [](const Queries& queries) { return queries.tokens; });
  if (found.missing) return;
  const int size = padded_head(op.shape.head_size);
  const int row = found.queries.first_row + found.index;
  const auto read = [&](Head& x, const float* from) {
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) x[j] = dimension(j) < size ? load(from + dimension(j)) : 0;
  };

  Head query;
  read(query, as<float>(args.queries) + (std::size_t{1} * row * op.shape.heads + head) * size);
  Head out = {};
  float largest = -INFINITY;
  float sum = 0;
  const SeenKeys visible(args, found, found.index);
  for (int number = visible.first; number < visible.end; ++number) {
    const PageHead page(args, found.segment, visible.position(number),
                        head / (op.shape.heads / op.shape.kv_heads));
    Head key;
    Head value;
    read(key, page.row<float>(0, size));
    read(value, page.row<float>(1, size));
    float score = 0;
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) score = fmaf(query[j], key[j], score);
    score = fold_lanes<Fold::sum>(score);
    const float top = fmaxf(largest, score);
    const float keep = fast_exp2(largest - top);
    const float weight = fast_exp2(score - top);
    largest = top;
    sum = fmaf(sum, keep, weight);
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) out[j] = fmaf(value[j], weight, out[j] * keep);
  }
  const HeadOutput output(op, row, head, sum);
#pragma unroll
  for (int j = 0; j < head_lanes; ++j) {
    output.write(dimension(j), output.finish(out[j], output_gate(op, row, head, dimension(j))));
  }
}

}  // namespace weir::cuda::kernels
