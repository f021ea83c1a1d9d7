// The first kernel of attention: it turns the queries, and stores the keys and values in their
// pages.
#pragma once

#include "cuda/kernels/common.h"
#include "cuda/kernels/mixer_args.h"

namespace weir::cuda::kernels {

/// The segment that holds the `index`th of something, of which it has `count(queries)`.
struct Found {
  template <class Count>
  WEIR_DEVICE Found(const AttentionArgs& args, int number, const Count& count)
      : segment(load_settled(args.segments)), queries(segment, args.op), index(number) {
    for (int next = 1; index >= count(queries); ++next) {
      missing = next == args.segment_count;
      if (missing) return;
      index -= count(queries);
      first_partial += queries.partials();
      segment = load_settled(args.segments + next);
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

WEIR_DEVICE std::int32_t* chosen_blocks(const AttentionArgs& args, int row) {
  return args.index.chosen + std::size_t{1} * row * (args.op.shape.indexer.blocks + 1);
}

/// Where a position is, among those of all pages.
WEIR_DEVICE unsigned place_of(const AttentionArgs& args, const ops::Segment& segment,
                              unsigned position) {
  const unsigned page = load_settled(args.pages + segment.first_page + position / ops::page_size);
  return page * ops::page_size + position % ops::page_size;
}

/// One KV head of the page that holds a position. Part 0 is the keys, and part 1 the values.
struct PageHead {
  WEIR_DEVICE PageHead(const AttentionArgs& args, unsigned place, int kv_head)
      : base(share_of(args.op.pages, static_cast<int>(place / ops::page_size)) +
             kv_head * page_head_bytes(args.op.shape)),
        offset(static_cast<int>(place % ops::page_size)) {}

  WEIR_DEVICE PageHead(const AttentionArgs& args, const ops::Segment& segment, int position,
                       int kv_head)
      : PageHead(args, place_of(args, segment, position), kv_head) {}

  /// Within the same page.
  WEIR_DEVICE PageHead later(int positions) const {
    PageHead moved = *this;
    moved.offset += positions;
    return moved;
  }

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

/// A head's norm and its rotation. They are read while earlier kernels still run.
class HeadTransform {
 public:
  WEIR_DEVICE HeadTransform(int size, const ops::Norm& norm, int angles)
      : size_(size), norm_(norm), angles_(angles) {
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) {
      const int d = dimension(j);
      own_[j] = norm.weights && d < size ? load_settled(norm.weights + d) : 1;
      other_[j] = norm.weights && d < 2 * angles ? load_settled(norm.weights + partner(d)) : 1;
    }
  }

  WEIR_DEVICE void read(Head& x, const float* from, const float* turn) const {
    apply(
        x, [&](int d) { return load(from + d); }, turn);
  }

  /// `value(d)` gives a dimension.
  template <class Value>
  WEIR_DEVICE void apply(Head& x, const Value& value, const float* turn) const {
    Head other;
    Head cosines;
    Head sines;
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) {
      const int d = dimension(j);
      const int angle = d < angles_ ? d : d - angles_;
      const bool turns = d < 2 * angles_;
      x[j] = d < size_ ? value(d) : 0;
      other[j] = turns ? value(partner(d)) : 0;
      cosines[j] = turns ? load(turn + angle) : 1;
      sines[j] = turns ? load(turn + angles_ + angle) : 0;
    }
    float squares = 0;
#pragma unroll
    for (int j = 0; j < head_lanes; ++j) {
      squares = fmaf(x[j], x[j], squares);
      const float sine = dimension(j) < angles_ ? -sines[j] : sines[j];
      x[j] = fmaf(x[j] * own_[j], cosines[j], other[j] * other_[j] * sine);
    }
    if (!norm_.weights) return;
    const float factor = 1 / sqrtf(fold_lanes<Fold::sum>(squares) / size_ + norm_.epsilon);
#pragma unroll
    for (float& each : x) each *= factor;
  }

 private:
  WEIR_DEVICE int partner(int d) const { return d < angles_ ? d + angles_ : d - angles_; }

  int size_;
  ops::Norm norm_;
  int angles_;
  Head own_;
  Head other_;
};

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
  let_next_start();
  const ops::Attention& op = args.op;
  const ops::AttentionShape& shape = op.shape;
  const int units = shape.heads + 2 * shape.kv_heads;
  const int task = block_index() * attention_warps + warp_index();
  int token = task / units;
  int index = 0;
  for (int rows; token >= (rows = load_settled(&args.segments[index].rows)); token -= rows) {
    if (++index == args.segment_count) return await_earlier();
  }
  const ops::Segment segment = load_settled(args.segments + index);
  const Queries queries(segment, op);
  const int row = segment.first_row + token;
  const int query = token - (segment.rows - queries.tokens);
  const int size = shape.head_size;
  const int padded = padded_head(size);

  // Counting back from the query heads: the values, and then the keys.
  const int head = task % units - 2 * shape.kv_heads;
  const int part = head >= -shape.kv_heads ? 1 : 0;
  const int kv_head = task % units % shape.kv_heads;
  if (head >= 0 && query < 0) return await_earlier();
  const bool is_value = head < 0 && part == 1;
  const float* from =
      head >= 0 ? row_of(op.q, queries.first_row + query) + head * size * (shape.gated ? 2 : 1)
                : row_of(is_value ? op.v : op.k, row) + kv_head * size;
  const HeadTransform transform(size,
                                head >= 0  ? op.q_norm
                                : is_value ? ops::Norm()
                                           : op.k_norm,
                                is_value ? 0 : op.rotations.width / 2);
  const PageHead page(args, segment, segment.position + token, kv_head);
  await_earlier();
  Head x;
  transform.read(x, from, row_of(op.rotations, row));
  if (!is_value) spread_outliers(x, shape);
  if (head < 0) return store_head(page, part, x, shape.kv_type, padded);
  const std::size_t at =
      (std::size_t{1} * (queries.first_row + query) * shape.heads + head) * padded;
  if (shape.kv_type == ops::KvType::f32) {
    write_head(as<float>(args.queries) + at, x, padded, log2_e / sqrtf(size));
  } else {
    write_head(as<Half>(args.queries) + at, x, padded, log2_e / sqrtf(size));
  }
}

}  // namespace weir::cuda::kernels
