#include "cuda/mixers.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "base/error.h"

namespace weir::cuda {
namespace {

/// Decode's grids are rounded up to this, so that one graph serves while the context grows.
constexpr int task_step = 8;

/// The spans' results grow with the context, and with every short segment of a step. So the
/// segments take turns, in groups whose results fit this many granules.
constexpr std::size_t partial_granules = 64;

/// So do the indexer's scores, whose tiles go in waves.
constexpr std::size_t score_granules = 32;

struct SegmentGroup {
  int count = 0;
  std::int64_t tasks = 0;
  std::int64_t sparse_tasks = 0;
  std::int64_t split_tokens = 0;
  std::size_t partial_bytes = 0;
};

void check_size(const char* mixer, int size, int most) {
  if (size <= most) return;
  fail(ErrorKind::bad_model, "on a GPU, ", mixer, " heads have at most ", most,
       " dimensions, and this model's have ", size, "; use --device cpu");
}

int index_bytes(const ops::AttentionShape& shape) {
  const ops::IndexerShape& indexer = shape.indexer;
  if (indexer.heads == 0) return 0;
  check_size("the indexer's", indexer.head_size, largest_index_head);
  if (indexer.head_size % 8 != 0 || indexer.heads > index_queries ||
      shape.heads > tile_queries * shape.kv_heads) {
    fail(ErrorKind::bad_model,
         "no GPU kernel has this shape of sparse attention; use --device cpu");
  }
  return IndexLayout(shape).bytes();
}

/// The indexer's share of a call. It is all zeros if no segment is sparse.
struct Choosing {
  Choosing(const ops::Batch& batch, const ops::Attention& op, std::size_t most_bytes)
      : shape(op.shape.indexer) {
    for (const ops::Segment& segment : batch.segments) {
      const int own = Queries(segment, op).index_tiles(shape);
      tiles += own;
      if (own > 0) width = std::max(width, (segment.position + segment.rows) / shape.ratio);
    }
    if (tiles == 0) return;
    rows = op.q.count;
    // A power of two, so that one graph serves while the context grows.
    width = static_cast<int>(std::bit_ceil<unsigned>(std::max(width, index_threads)));
    const std::size_t tile_scores = std::size_t{1} * index_tokens(shape) * width;
    wave = static_cast<int>(
        std::clamp<std::size_t>(most_bytes / sizeof(float) / tile_scores, 1, tiles));
    scores = wave * tile_scores;
  }

  void launch(Queue& queue, AttentionArgs args, std::int64_t batch_rows) const {
    if (shape.heads == 0) return;
    queue.launch(kernel::index_store, divide_up(batch_rows * (shape.heads + 1), attention_warps),
                 args);
    for (int& first = args.index.first_tile; first < tiles; first += wave) {
      const std::int64_t count = std::min(wave, tiles - first);
      queue.launch(kernel::index_scores, count * (width / index_threads), args);
      queue.launch(kernel::index_choose, count * index_tokens(shape), args);
    }
  }

  const ops::IndexerShape& shape;
  int tiles = 0;
  int width = 0;  ///< Of a query's scores.
  int wave = 0;
  std::size_t rows = 0;
  std::size_t scores = 0;
};

}  // namespace

std::size_t state_bytes(const ops::DeltaShape& shape) {
  check_size("the delta rule's", std::max(shape.key_size, shape.value_size), delta_size);
  if ((shape.key_size | shape.value_size) % 4 != 0) {
    fail(ErrorKind::bad_model,
         "on a GPU, the delta rule's heads have a multiple of 4 dimensions; use --device cpu");
  }
  return shape.value_heads * sizeof(DeltaState);
}

std::size_t page_bytes(const ops::AttentionShape& shape) {
  check_size("attention's", shape.head_size, largest_head);
  return std::size_t{1} * shape.kv_heads * page_head_bytes(shape) + index_bytes(shape);
}

void gated_delta(Context& context, Scratch& scratch, const ops::Batch& batch,
                 const ops::GatedDelta& op, bool chunked) {
  chunked &= op.out.data != nullptr;  // A fold must give the bits of decoding.
  const int heads = op.shape.value_heads;
  std::int64_t chunks = 0;
  bool recurrent = false;
  context.pager.begin_operation();
  for (const ops::Segment& segment : batch.segments) {
    chunks += chunks_of(segment, chunked);
    recurrent |= chunks_of(segment, chunked) == 0;
    context.pager.touch_states(op.states, segment, state_bytes(op.shape));
  }

  const auto [memory] = scratch.take<Chunk>(chunks * heads);
  const DeltaArgs args{op, batch.device_segments, memory, chunked};
  const std::int64_t blocks = std::ssize(batch.segments) * heads;
  context.queue.launch(kernel::delta_recurrent, recurrent ? blocks : 0, args);
  context.queue.launch(kernel::delta_chunks, chunks * heads, args);
  context.queue.launch(kernel::delta_scan, chunks > 0 ? blocks : 0, args);
}

void attend(Context& context, Scratch& scratch, const ops::Batch& batch, const ops::Attention& op,
            bool warpgroups) {
  const ops::AttentionShape& shape = op.shape;
  const bool exact = shape.kv_type == ops::KvType::f32;
  const int size = padded_head(shape.head_size);
  const Segments kind = warpgroups ? Segments::brief : Segments::dense;
  std::int64_t long_tasks = 0;
  std::int64_t rows = 0;
  std::int64_t tokens = 0;
  std::vector<SegmentGroup> groups(1);
  context.pager.begin_operation();
  for (const ops::Segment& segment : batch.segments) {
    const Queries queries(segment, op);
    rows += segment.rows;
    tokens += queries.tokens;
    const std::size_t bytes =
        exact ? 0 : sizeof(float) * queries.partials() * shape.heads * partial_floats(size);
    if (groups.back().partial_bytes + bytes > partial_granules * context.gpu.granule()) {
      groups.emplace_back();
    }
    SegmentGroup& group = groups.back();
    ++group.count;
    group.tasks += queries.tasks(kind);
    group.sparse_tasks += queries.tasks(Segments::sparse);
    long_tasks += warpgroups ? queries.tasks(Segments::long_ones) : 0;
    group.split_tokens += queries.split ? queries.tokens : 0;
    group.partial_bytes += bytes;
    // Earlier pages were written, so they have memory.
    const int end = divide_up(segment.position + segment.rows, ops::page_size);
    for (int page = segment.position / ops::page_size; page < end; ++page) {
      if (batch.host_pages.empty()) break;
      context.pager.touch(op.pages[batch.host_pages[segment.first_page + page]], page_bytes(shape));
    }
  }

  const Choosing choosing(batch, op, score_granules * context.gpu.granule());
  const auto [queries, results, turned, scores, chosen] =
      scratch.take<std::byte, float, float, float, std::int32_t>(
          std::size_t{1} * op.q.count * shape.heads * size * (exact ? sizeof(float) : sizeof(Half)),
          std::ranges::max(groups, {}, &SegmentGroup::partial_bytes).partial_bytes / sizeof(float),
          choosing.rows * op.index_q.width, choosing.scores,
          choosing.rows * (shape.indexer.blocks + 1));
  AttentionArgs args{.op = op,
                     .segments = batch.device_segments,
                     .segment_count = static_cast<int>(batch.segments.size()),
                     .kind = Segments::long_ones,
                     .pages = batch.pages,
                     .queries = queries,
                     .partials = results,
                     .index = {.queries = {turned, op.q.count, op.index_q.width},
                               .scores = {scores, 0, choosing.width},
                               .chosen = chosen}};
  Queue& queue = context.queue;
  queue.launch(kernel::attention_store,
               divide_up(rows * (shape.heads + 2 * shape.kv_heads), attention_warps), args);
  choosing.launch(queue, args, rows);
  if (exact) {
    queue.launch(kernel::attention_exact, divide_up(tokens * shape.heads, attention_warps), args);
    return;
  }
  queue.launch(size == 64    ? kernel::warpgroup_attention_64
               : size == 128 ? kernel::warpgroup_attention_128
                             : kernel::warpgroup_attention_256,
               long_tasks * shape.kv_heads, args);
  for (const SegmentGroup& group : groups) {
    args.kind = kind;
    args.segment_count = group.count;
    queue.launch(size == 64    ? kernel::attention_64
                 : size == 128 ? kernel::attention_128
                               : kernel::attention_256,
                 round_up(group.tasks, task_step) * shape.kv_heads, args);
    args.kind = Segments::sparse;
    queue.launch(size == 64    ? kernel::sparse_attention_64
                 : size == 128 ? kernel::sparse_attention_128
                               : kernel::sparse_attention_256,
                 group.sparse_tasks * shape.kv_heads, args);
    queue.launch(kernel::attention_merge, group.split_tokens * shape.heads, args);
    args.segments += group.count;
  }
}

}  // namespace weir::cuda
