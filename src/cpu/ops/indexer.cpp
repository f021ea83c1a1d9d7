#include "cpu/ops/indexer.h"

#include <algorithm>
#include <functional>
#include <type_traits>

namespace weir::cpu {
namespace {

constexpr int wave_rows = 48;   // Their scores for all blocks are held at once.
constexpr int task_pages = 16;  // Scored by one task.

/// The indexer's part of one page: the blocks' keys c_b in strips of 16 lanes, each block's
/// rotation, and each token's raw key.
template <class Key>
struct IndexPage {
  static int blocks(const ops::IndexerShape& shape) { return ops::page_size / shape.ratio; }
  static int lanes(const ops::IndexerShape& shape) { return round_up(blocks(shape), strip_rows); }
  static std::size_t bytes(const ops::IndexerShape& shape) {
    return round_up(sizeof(Key) * (lanes(shape) + ops::page_size) * shape.head_size +
                        sizeof(float) * blocks(shape) * shape.turned,
                    line_bytes);
  }

  IndexPage(const ops::IndexerShape& shape, std::byte* memory)
      : keys(reinterpret_cast<Key*>(memory)),
        rotations(reinterpret_cast<float*>(keys + lanes(shape) * shape.head_size)),
        raw(reinterpret_cast<Key*>(rotations + blocks(shape) * shape.turned)) {}

  Key* keys;
  float* rotations;
  Key* raw;
};

/// Writes the indices of the `count` largest scores in order, with the lower among equals.
void choose_largest(std::span<const float> scores, int count, float* room, std::int32_t* out) {
  float* const end = std::ranges::copy(scores, room).out;
  std::nth_element(room, room + count - 1, end, std::greater());
  const float least = room[count - 1];
  auto ties = std::count(room, room + count, least);
  for (int i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > least || (scores[i] == least && ties-- > 0)) *out++ = i;
  }
}

}  // namespace

template <class Key>
class Indexer::Run {
 public:
  Run(Indexer& owner, const ops::Batch& batch, const ops::Attention& op, ops::Store pages)
      : owner_(owner),
        context_(owner.context_),
        kernels_(context_.kernels),
        batch_(batch),
        op_(op),
        shape_(op.shape.indexer),
        pages_(pages) {
    const std::size_t rows = op.index_k.count;
    owner.stride_ = shape_.blocks + 1;
    const auto [queries, chosen] = owner.rows_.take(rows * op.index_q.width, rows * owner.stride_);
    queries_ = {queries, op.index_k.count, op.index_q.width};
    owner.chosen_ = reinterpret_cast<std::int32_t*>(chosen);
  }

  void all() {
    ThreadPool& pool = context_.pool;
    const JobHints hints{.spread = queries_.count > 4};
    pool.run(
        queries_.count, [&](int row, int) { store(batch_.segment_of(row), row); }, hints);
    pool.run(
        queries_.count,
        [&](int row, int thread) { finish_block(batch_.segment_of(row), row, thread); }, hints);

    owner_.wave_.clear();
    for (const ops::Segment& segment : batch_.segments) {
      for (int t = first_choosing(segment), rows = 0; t < segment.rows; t += rows) {
        rows = std::min(segment.rows - t, wave_rows - wave_size_);
        add_group({&segment, segment.first_row + t, rows, wave_size_, tasks_});
        if (wave_size_ == wave_rows) run_wave();
      }
    }
    run_wave();
  }

 private:
  int position(const ops::Segment& segment, int row) const {
    return segment.position + row - segment.first_row;
  }
  int finished_blocks(const ops::Segment& segment, int row) const {
    return (position(segment, row) + 1) / shape_.ratio;
  }
  int pages_of(const Group& group) const {
    return divide_up(finished_blocks(*group.segment, group.first_row + group.rows - 1),
                     IndexPage<Key>::blocks(shape_));
  }
  IndexPage<Key> page(const ops::Segment& segment, int index) const {
    return {shape_, pages_[batch_.pages[segment.first_page + index]]};
  }

  /// The first of the segment's tokens that has a query, and more blocks than it may see.
  int first_choosing(const ops::Segment& segment) const {
    return std::max({0, op_.outputs_only ? segment.rows - segment.outputs : 0,
                     shape_.dense_positions() - segment.position});
  }

  void put(const float* x, Key* out) const {
    if constexpr (std::is_same_v<Key, float>) std::copy_n(x, shape_.head_size, out);
    if constexpr (std::is_same_v<Key, F16>) kernels_.to_f16(x, out, shape_.head_size);
  }

  void store(const ops::Segment& segment, int row) const {
    const int size = shape_.head_size;
    const int offset = position(segment, row) % ops::page_size;
    const IndexPage<Key> to = page(segment, position(segment, row) / ops::page_size);
    put(op_.index_k[row], to.raw + offset * size);
    if (offset % shape_.ratio == 0) {
      std::copy_n(op_.rotations[row], shape_.turned,
                  to.rotations + offset / shape_.ratio * shape_.turned);
    }
    if (row - segment.first_row < first_choosing(segment)) return;
    for (int at = 0; at < queries_.width; at += size) {
      context_.normalise(op_.index_q[row] + at, op_.index_q_norm, queries_[row] + at, size);
      kernels_.rope(op_.rotations[row], queries_[row] + at, shape_.turned / 2);
    }
  }

  /// If the row is the last of one.
  void finish_block(const ops::Segment& segment, int row, int thread) const {
    if ((position(segment, row) + 1) % shape_.ratio != 0) return;
    const int size = shape_.head_size;
    const int block = position(segment, row) % ops::page_size / shape_.ratio;
    const IndexPage<Key> in = page(segment, position(segment, row) / ops::page_size);
    const auto [key, room] = context_.scratch[thread].take(size, size);
    std::fill_n(key, size, 0.F);
    const Key* raw = in.raw + block * shape_.ratio * size;
    for (int t = 0; t < shape_.ratio; ++t, raw += size) {
      for (int d = 0; d < size; ++d) key[d] += to_float(raw[d]);
    }
    kernels_.scale(key, 1.F / static_cast<float>(shape_.ratio), nullptr, key, size);
    context_.normalise(key, op_.index_k_norm, key, size);
    kernels_.rope(in.rotations + block * shape_.turned, key, shape_.turned / 2);
    Key* const rounded = reinterpret_cast<Key*>(room);
    put(key, rounded);
    Key* const lane = in.keys + block / strip_rows * size * strip_rows + block % strip_rows;
    for (int d = 0; d < size; ++d) lane[d * strip_rows] = rounded[d];
  }

  void add_group(const Group& group) {
    owner_.wave_.push_back(group);
    wave_size_ += group.rows;
    tasks_ += divide_up(pages_of(group), task_pages);
    most_pages_ = std::max(most_pages_, pages_of(group));
  }

  const Group& group_at(int index, int Group::*first) const {
    return *(std::ranges::upper_bound(owner_.wave_, index, {}, first) - 1);
  }

  void run_wave() {
    const int width = most_pages_ * IndexPage<Key>::blocks(shape_);
    const ops::Rows scores{owner_.scores_.take(std::size_t{1} * wave_size_ * width)[0], wave_size_,
                           width};
    context_.pool.run(tasks_, [&](int task, int thread) {
      const Group& group = group_at(task, &Group::first_task);
      const int first = (task - group.first_task) * task_pages;
      for (int index = first; index < std::min(first + task_pages, pages_of(group)); ++index) {
        score(group, index, scores, context_.scratch[thread]);
      }
    });
    context_.pool.run(wave_size_, [&](int index, int thread) {
      const Group& group = group_at(index, &Group::first_score);
      const int row = group.first_row + index - group.first_score;
      const int blocks = finished_blocks(*group.segment, row);
      std::int32_t* const chosen = owner_.chosen_ + std::size_t{1} * row * owner_.stride_;
      choose_largest({scores[index], static_cast<std::size_t>(blocks)}, shape_.blocks,
                     context_.scratch[thread].take(blocks)[0], chosen);
      chosen[shape_.blocks] = blocks;
    });
    owner_.wave_.clear();
    wave_size_ = tasks_ = most_pages_ = 0;
  }

  /// One page's blocks, finished or not. No score is a NaN.
  void score(const Group& group, int index, ops::Rows scores, Scratch& scratch) const {
    const int size = shape_.head_size;
    const int lanes = IndexPage<Key>::lanes(shape_);
    const int blocks = IndexPage<Key>::blocks(shape_);
    float* products = scratch.take(group.rows * shape_.heads * lanes)[0];
    kernels_.multiply(StripProduct<Key>{
        .a = queries_[group.first_row],
        .a_stride = static_cast<std::size_t>(size),
        .rows = group.rows * shape_.heads,
        .depth = size,
        .b = page(*group.segment, index).keys,
        .strip_stride = static_cast<std::size_t>(size * strip_rows),
        .strips = lanes / strip_rows,
        .c = products,
        .c_stride = static_cast<std::size_t>(lanes),
        .next = page(*group.segment, std::min(index + 1, pages_of(group) - 1)).keys});
    for (int t = 0; t < group.rows; ++t) {
      float* __restrict const out = scores[group.first_score + t] + index * blocks;
      std::fill_n(out, blocks, 0.F);
      for (int head = 0; head < shape_.heads; ++head, products += lanes) {
        for (int b = 0; b < blocks; ++b) out[b] += products[b] > 0 ? products[b] : 0;
      }
    }
  }

  Indexer& owner_;
  Context& context_;
  const Kernels& kernels_;
  const ops::Batch& batch_;
  const ops::Attention& op_;
  const ops::IndexerShape& shape_;
  const ops::Store pages_;
  ops::Rows queries_;
  // Of the wave so far.
  int wave_size_ = 0;
  int tasks_ = 0;
  int most_pages_ = 0;
};

std::size_t Indexer::page_bytes(const ops::AttentionShape& shape) {
  if (shape.indexer.heads == 0) return 0;
  return shape.kv_type == ops::KvType::f32 ? IndexPage<float>::bytes(shape.indexer)
                                           : IndexPage<F16>::bytes(shape.indexer);
}

void Indexer::run(const ops::Batch& batch, const ops::Attention& op, ops::Store pages) {
  if (op.shape.kv_type == ops::KvType::f32) return Run<float>(*this, batch, op, pages).all();
  Run<F16>(*this, batch, op, pages).all();
}

}  // namespace weir::cpu
