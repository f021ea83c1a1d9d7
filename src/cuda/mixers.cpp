#include "cuda/mixers.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

namespace weir::cuda {
namespace {

/// Decode's grids are rounded up to this, so that one graph serves while the context grows.
constexpr int task_step = 8;

/// The spans' results grow with the context, and with every short segment of a step. So the
/// segments take turns, in groups whose results fit this many granules.
constexpr std::size_t partial_granules = 64;

struct SegmentGroup {
  int count = 0;
  std::int64_t tasks = 0;
  std::int64_t split_tokens = 0;
  std::size_t partial_bytes = 0;
};

void check_size(const char* mixer, int size, int most) {
  if (size <= most) return;
  fail(ErrorKind::bad_model, "on a GPU, ", mixer, " heads have at most ", most,
       " dimensions, and this model's have ", size, "; use --device cpu");
}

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
  return std::size_t{1} * shape.kv_heads * page_head_bytes(shape);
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
    for (const int slot : {segment.state_from, segment.state_to}) {
      if (slot != ops::no_slot) context.pager.touch(op.states[slot], state_bytes(op.shape), true);
    }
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
  const Segments kind = warpgroups ? Segments::brief : Segments::all;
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

  const auto [queries, results] = scratch.take<std::byte, float>(
      std::size_t{1} * op.q.count * shape.heads * size * (exact ? sizeof(float) : sizeof(Half)),
      std::ranges::max(groups, {}, &SegmentGroup::partial_bytes).partial_bytes / sizeof(float));
  AttentionArgs args{.op = op,
                     .segments = batch.device_segments,
                     .segment_count = static_cast<int>(batch.segments.size()),
                     .kind = Segments::long_ones,
                     .pages = batch.pages,
                     .queries = queries,
                     .partials = results};
  Queue& queue = context.queue;
  queue.launch(kernel::attention_store,
               divide_up(rows * (shape.heads + 2 * shape.kv_heads), attention_warps), args);
  if (exact) {
    queue.launch(kernel::attention_exact, divide_up(tokens * shape.heads, attention_warps), args);
    return;
  }
  queue.launch(size == 64    ? kernel::warpgroup_attention_64
               : size == 128 ? kernel::warpgroup_attention_128
                             : kernel::warpgroup_attention_256,
               long_tasks * shape.kv_heads, args);
  args.kind = kind;
  for (const SegmentGroup& group : groups) {
    args.segment_count = group.count;
    queue.launch(size == 64    ? kernel::attention_64
                 : size == 128 ? kernel::attention_128
                               : kernel::attention_256,
                 round_up(group.tasks, task_step) * shape.kv_heads, args);
    queue.launch(kernel::attention_merge, group.split_tokens * shape.heads, args);
    args.segments += group.count;
  }
}

}  // namespace weir::cuda
