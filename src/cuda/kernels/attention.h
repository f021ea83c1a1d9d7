// Paged flash attention. One kernel turns the queries and stores the keys and values. The next
// walks the pages for a tile of queries: over the whole context in a prompt, and over one span of
// it in decode, after which a third merges the spans.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/mixer_args.h"

namespace weir::cuda::kernels {

/// The positions that a query sees, from `first` up to `end`.
struct VisibleRange {
  WEIR_DEVICE VisibleRange(const ops::Attention& op, const ops::Segment& segment, int position)
      : first(greater(op.first_position, op.window > 0 ? position - op.window + 1 : 0)),
        end(segment.causal ? position + 1 : segment.position + segment.rows) {}

  int first;
  int end;
};

/// One KV head of the page that holds a position. Part 0 is the keys, and part 1 the values.
struct PageHead {
  WEIR_DEVICE PageHead(const AttentionArgs& args, const ops::Segment& segment, int position,
                       int kv_head)
      : base(share_of(args.op.pages,
                      load(args.pages + segment.first_page + position / ops::page_size)) +
             kv_head * page_head_bytes(args.op.shape)),
        offset(position % ops::page_size) {}

  template <class Element>
  WEIR_DEVICE Element* row(int part, int size) const {
    return as<Element>(base) + (part * ops::page_size + offset) * size;
  }

  WEIR_DEVICE float* scale(int part, int size) const {
    return as<float>(base + 2 * ops::page_size * size) + part * ops::page_size + offset;
  }

  std::byte* base;
  int offset;
};

/// A head across a warp: element i is in lane i % 32.
constexpr int head_lanes = largest_head / warp_size;
using Head = float[head_lanes];

WEIR_DEVICE int dimension(int j) { return j * warp_size + lane_index(); }

/// With its norm, and turned by `angles` angles.
WEIR_DEVICE void read_head(Head& x, const float* from, int size, const ops::Norm& norm,
                           const float* turn, int angles) {
  const auto weighted = [&](int d) {
    return load(from + d) * (norm.weights ? load(norm.weights + d) : 1);
  };
  float squares = 0;
#pragma unroll
  for (int j = 0; j < head_lanes; ++j) {
    const int d = dimension(j);
    x[j] = 0;
    if (d >= size) continue;
    squares = fmaf(load(from + d), load(from + d), squares);
    x[j] = weighted(d);
    if (d >= 2 * angles) continue;
    const int angle = d < angles ? d : d - angles;
    const float other = d < angles ? -weighted(d + angles) : weighted(angle);
    x[j] = fmaf(x[j], load(turn + angle), other * load(turn + angles + angle));
  }
  if (!norm.weights) return;
  const float factor = 1 / sqrtf(fold_lanes<Fold::sum>(squares) / size + norm.epsilon);
#pragma unroll
  for (float& value : x) value *= factor;
}

/// For pages of 8 bits: an orthonormal Hadamard transform of each 64 elements.
WEIR_DEVICE void spread_outliers(Head& x, const ops::AttentionShape& shape) {
  if (shape.kv_type != ops::KvType::q8 || shape.head_size % 64 != 0) return;
  for (int mask = 1; mask < warp_size; mask *= 2) {
#pragma unroll
    for (float& value : x) value = butterfly(value, mask);
  }
#pragma unroll
  for (int j = 0; j < head_lanes; j += 2) {
    const float difference = x[j] - x[j + 1];
    x[j] = (x[j] + x[j + 1]) / 8;
    x[j + 1] = difference / 8;
  }
}

template <class Element>
WEIR_DEVICE void write_head(Element* to, const Head& x, int size, float factor) {
#pragma unroll
  for (int j = 0; j < head_lanes; ++j) {
    if (dimension(j) >= size) break;
    if constexpr (std::is_same_v<Element, float>) {
      store(to + dimension(j), x[j] * factor);
    } else if constexpr (std::is_same_v<Element, Half>) {
      store(to + dimension(j), to_f16(x[j] * factor));
    } else {
      store(to + dimension(j), static_cast<Element>(round_to_int(x[j] * factor)));
    }
  }
}

WEIR_DEVICE void store_head(const PageHead& page, int part, const Head& x, ops::KvType type,
                            int size) {
  if (type == ops::KvType::f16) return write_head(page.row<Half>(part, size), x, size, 1);
  if (type == ops::KvType::f32) return write_head(page.row<float>(part, size), x, size, 1);
  Word bits = 0;
#pragma unroll
  for (const float value : x) bits = greater(bits, magnitude(value));
  const float largest = from_bits(fold_lanes<Fold::largest>(bits));
  write_head(page.row<std::int8_t>(part, size), x, size, stretch_to(127, largest));
  if (lane_index() == 0) store(page.scale(part, size), largest / 127);
}

/// A warp for each query head, key head and value head of each token.
WEIR_DEVICE void attention_store(const AttentionArgs& args) {
  await_inputs();
  const ops::Attention& op = args.op;
  const ops::AttentionShape& shape = op.shape;
  const int units = shape.heads + 2 * shape.kv_heads;
  const int task = block_index() * attention_warps + warp_index();
  int token = task / units;
  int index = 0;
  for (int rows; token >= (rows = load(&args.segments[index].rows)); token -= rows) {
    if (++index == args.segment_count) return;
  }
  const ops::Segment segment = load(args.segments + index);
  const Queries queries(segment, op);
  const int row = segment.first_row + token;
  const int query = token - (segment.rows - queries.tokens);
  const int size = shape.head_size;
  const int padded = padded_head(size);

  // Counting back from the query heads: the values, and then the keys.
  const int head = task % units - 2 * shape.kv_heads;
  const int part = head >= -shape.kv_heads ? 1 : 0;
  const int kv_head = task % units % shape.kv_heads;
  if (head >= 0 && query < 0) return;
  const bool is_value = head < 0 && part == 1;
  const float* from =
      head >= 0 ? row_of(op.q, queries.first_row + query) + head * size * (shape.gated ? 2 : 1)
                : row_of(is_value ? op.v : op.k, row) + kv_head * size;
  Head x;
  read_head(x, from, size,
            head >= 0  ? op.q_norm
            : is_value ? ops::Norm()
                       : op.k_norm,
            row_of(op.rotations, row), is_value ? 0 : op.rotations.width / 2);
  if (!is_value) spread_outliers(x, shape);
  if (head < 0) {
    const PageHead page(args, segment, segment.position + token, kv_head);
    return store_head(page, part, x, shape.kv_type, padded);
  }
  const std::size_t at =
      (std::size_t{1} * (queries.first_row + query) * shape.heads + head) * padded;
  if (shape.kv_type == ops::KvType::f32) {
    write_head(as<float>(args.queries) + at, x, padded, log2_e / sqrtf(size));
  } else {
    write_head(as<Half>(args.queries) + at, x, padded, log2_e / sqrtf(size));
  }
}

/// The segment that holds the `index`th of something, of which it has `count(queries)`.
struct Found {
  template <class Count>
  WEIR_DEVICE Found(const AttentionArgs& args, int number, const Count& count)
      : segment(load(args.segments)), queries(segment, args.op), index(number) {
    for (int next = 1; index >= count(queries); ++next) {
      missing = next == args.segment_count;
      if (missing) return;
      index -= count(queries);
      first_partial += queries.partials();
      segment = load(args.segments + next);
      queries = Queries(segment, args.op);
    }
  }

  /// The first of a query's spans.
  WEIR_DEVICE float* partials(const AttentionArgs& args, int token, int head) const {
    const std::size_t heads = args.op.shape.heads;
    const std::size_t at = first_partial * heads + (token * heads + head) * queries.spans;
    return args.partials + at * partial_floats(padded_head(args.op.shape.head_size));
  }

  ops::Segment segment;
  Queries queries;
  int index;
  int first_partial = 0;
  bool missing = false;
};

/// Writes one head's results, through its gate.
class HeadOutput {
 public:
  WEIR_DEVICE HeadOutput(const ops::Attention& op, int row, int head, float sum)
      : size_(op.shape.head_size),
        factor_(sum == 0 ? 0 : 1 / sum),
        gates_(op.shape.gated ? row_of(op.q, row) + (2 * head + 1) * size_ : nullptr),
        out_(row_of(op.out, row) + head * size_) {}

  WEIR_DEVICE float finish(int d, float value) const {
    return value * factor_ * (gates_ && d < size_ ? sigmoid(load(gates_ + d)) : 1);
  }

  WEIR_DEVICE void write(int d, float finished) const {
    if (d < size_) store(out_ + d, finished);
  }

 private:
  int size_;
  float factor_;
  const float* gates_;
  float* out_;
};

/// Starts a tile of keys and values on its way. Positions that no query sees become zeros, since
/// they may hold anything.
template <int Size>
WEIR_DEVICE void stage_tile(Half (&to)[2][tile_positions][Size + half_padding],
                            const PageHead& page, ops::KvType type, int first, int end) {
  constexpr int row_pieces = Size / 8;
  constexpr int pass_rows = attention_warps * warp_size / row_pieces;
  constexpr int passes = tile_positions / pass_rows;
  const int top = thread_index() / row_pieces;
  const int column = thread_index() % row_pieces * 8;
  if (type == ops::KvType::f16) {
#pragma unroll 2
    for (int r = top; r < tile_positions; r += pass_rows) {
      const bool seen = r >= first && r < end;
      copy_async(&to[0][r][column], page.row<Half>(0, Size) + r * Size + column, seen);
      copy_async(&to[1][r][column], page.row<Half>(1, Size) + r * Size + column, seen);
    }
    return;
  }
#pragma unroll 2
  for (int i = 0; i < 2 * passes; ++i) {
    const int r = top + i / 2 * pass_rows;
    const Words<2> codes =
        load(as<Words<2>>(page.row<std::int8_t>(i % 2, Size) + r * Size + column));
    const float stored = load(page.scale(i % 2, Size) + r);
    const float scale = r >= first && r < end ? stored : 0;
    const auto value = [&](int c) {
      return scale * static_cast<std::int8_t>(codes[c / 4] >> c % 4 * 8);
    };
    Words<4> pairs;
#pragma unroll
    for (int c = 0; c < 4; ++c) pairs[c] = pack_f16(value(2 * c), value(2 * c + 1));
    *as<Words<4>>(&to[i % 2][r][column]) = pairs;
  }
}

/// A warp's 16 queries. A lane has two of them, and a quarter of each one's sum. A tile that a
/// query does not see leaves its bits as they are.
template <int Size>
struct RunningSoftmax {
  /// `first` and `end` are each query's sight, from the tile's start.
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

    float keep[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float top = largest[r];
      const int from = first[r] - 2 * lane_t();
      const int to = end[r] - 2 * lane_t();
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        const int position = e / 2 * 8 + e % 2;
        float& score = scores[e / 2][2 * r + e % 2];
        if (position < from || position >= to) score = -INFINITY;
        top = fmaxf(top, score);
      }
      top = fold_lanes<Fold::largest, 4>(top);
      keep[r] = fast_exp2(largest[r] - top);
      largest[r] = top;
      sums[r] *= keep[r];
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        float& score = scores[e / 2][2 * r + e % 2];
        score = fast_exp2(score - top);
        sums[r] += score;
      }
    }
    if (ballot(keep[0] != 1 || keep[1] != 1)) {
#pragma unroll
      for (int e = 0; e < Size / 2; ++e) out[e / 4][e % 4] *= keep[e % 4 / 2];
    }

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
              [](const Queries& of) { return of.tasks(); }),
        kv_head(block_index() % args.op.shape.kv_heads),
        group(args.op.shape.heads / args.op.shape.kv_heads),
        count(queries.tokens * group),
        span(index % queries.spans),
        // The last tiles of a causal prompt have the most to do, so they go first.
        first_query((queries.tiles - 1 - index / queries.spans) * tile_queries) {}

  // Of a query of the tile. The last one stands in for those past the end.
  WEIR_DEVICE int token(int query) const { return lesser(first_query + query, count - 1) / group; }
  WEIR_DEVICE int head(int query) const { return kv_head * group + (first_query + query) % group; }

  int kv_head;
  int group;
  int count;
  int span;
  int first_query;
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
    const HeadOutput output(args.op, task.queries.first_row + token, head, sum);
    const auto column = [](int e) { return e / 2 * 8 + 2 * lane_t() + e % 2; };
    constexpr int run = 16;  // Gates that are read before any is used, so that their loads overlap.
#pragma unroll
    for (int first = 0; first < Size / 4; first += run) {
      float values[run];
#pragma unroll
      for (int e = 0; e < run; ++e) {
        values[e] = output.finish(column(first + e), softmax.out[(first + e) / 2][2 * r + e % 2]);
      }
#pragma unroll
      for (int e = 0; e < run; ++e) output.write(column(first + e), values[e]);
    }
  }
}

template <int Size>
WEIR_DEVICE void attention(const AttentionArgs& args) {
  await_inputs();
  const ops::Attention& op = args.op;
  const AttentionTask task(args);
  if (task.missing) return;
  const auto window_of = [&](int query) {
    return VisibleRange(op, task.segment, task.queries.position + task.token(query));
  };
  int first = window_of(0).first;
  int end = window_of(tile_queries - 1).end;
  if (task.queries.split) {
    first = greater(first, span_start(task.span));
    end = lesser(end, span_start(task.span + 1));
    if (first >= end) return;
  }

  AttentionShared<Size>& shared = shared_memory<AttentionShared<Size>>();
  const int used = round_up(lesser(tile_queries, task.count - task.first_query), 16);
  for (int i = thread_index(); i < used * Size / 8; i += attention_warps * warp_size) {
    const int query = i / (Size / 8);
    const int column = i % (Size / 8) * 8;
    const std::size_t row = task.queries.first_row + task.token(query);
    const std::size_t head = row * op.shape.heads + task.head(query);
    copy_async(&shared.queries[query][column], as<Half>(args.queries) + head * Size + column);
  }

  const VisibleRange windows[] = {window_of(own_query(0)), window_of(own_query(1))};
  RunningSoftmax<Size> softmax;
  // Each turn starts the next tile on its way, and takes the one that has come.
  for (int next = first / tile_positions * tile_positions; next - tile_positions < end;
       next += tile_positions) {
    await_copies();
    sync_block();
    if (next < end) {
      stage_tile<Size>(shared.tiles[next / tile_positions % 2],
                       PageHead(args, task.segment, next, task.kv_head), op.shape.kv_type,
                       first - next, end - next);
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
  await_inputs();
  const ops::Attention& op = args.op;
  const int head = block_index() % op.shape.heads;
  const Found found(args, block_index() / op.shape.heads,
                    [](const Queries& queries) { return queries.split ? queries.tokens : 0; });
  const int size = padded_head(op.shape.head_size);
  if (thread_index() >= size) return;
  const VisibleRange visible(op, found.segment, found.queries.position + found.index);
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
  output.write(thread_index(), output.finish(thread_index(), value));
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
  const VisibleRange visible(op, found.segment, found.queries.position + found.index);
  for (int position = visible.first; position < visible.end; ++position) {
    const PageHead page(args, found.segment, position, head / (op.shape.heads / op.shape.kv_heads));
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
    output.write(dimension(j), output.finish(dimension(j), out[j]));
  }
}

}  // namespace weir::cuda::kernels
