// Chooses the blocks that each query of sparse attention sees, as ops::IndexerShape says. It uses
// no approximate instruction, since a score's last bit can decide between two blocks.
#pragma once

#include "cuda/kernels/activations.h"
#include "cuda/kernels/attention_store.h"

namespace weir::cuda::kernels {

/// The indexer's part of the page that holds a position.
class IndexPage {
 public:
  WEIR_DEVICE IndexPage(const AttentionArgs& args, const ops::Segment& segment, int position)
      : layout_(args.op.shape),
        base_(PageHead(args, segment, position, args.op.shape.kv_heads).base),
        block_(position % ops::page_size / args.op.shape.indexer.ratio) {}

  /// Of the position's block.
  WEIR_DEVICE float* rotation() const {
    return as<float>(base_ + layout_.rotations()) + block_ * layout_.turned;
  }

  // These number the elements, which are f32s if the pages are, and otherwise f16s.
  WEIR_DEVICE int key(int d) const { return (d / 8 * layout_.blocks + block_) * 8 + d % 8; }
  WEIR_DEVICE int raw(int position, int d) const {
    return (layout_.blocks + position % ops::page_size) * layout_.size + d;
  }

  WEIR_DEVICE float rounded(float x) const { return layout_.exact ? x : from_f16(to_f16(x)); }

  WEIR_DEVICE float get(int element) const {
    return layout_.exact ? load(as<float>(base_) + element)
                         : from_f16(load(as<Half>(base_) + element));
  }

  WEIR_DEVICE void get_eight(Eight& x, int first) const {
    if (layout_.exact) {
#pragma unroll
      for (int i = 0; i < 8; ++i) x[i] = get(first + i);
      return;
    }
    const Words<4> pairs = load(as<Words<4>>(as<Half>(base_) + first));
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = from_f16(static_cast<Half>(pairs[i / 2] >> i % 2 * 16));
  }

  WEIR_DEVICE void put(int element, float x) const {
    layout_.exact ? store(as<float>(base_) + element, x)
                  : store(as<Half>(base_) + element, to_f16(x));
  }

 private:
  IndexLayout layout_;
  std::byte* base_;
  int block_;
};

/// Keeps a token's raw key, and if it is the last of its block, the block's key. The other warps
/// are still storing this segment's tokens, so those are read from the input.
WEIR_DEVICE void store_index_key(const AttentionArgs& args, const ops::Segment& segment,
                                 int token) {
  const ops::Attention& op = args.op;
  const ops::IndexerShape& shape = op.shape.indexer;
  const int row = segment.first_row + token;
  const int position = segment.position + token;
  const IndexPage page(args, segment, position);
  for (int d = lane_index(); d < shape.head_size; d += warp_size) {
    page.put(page.raw(position, d), load(row_of(op.index_k, row) + d));
    if (position % shape.ratio == 0 && d < shape.turned)
      store(page.rotation() + d, load(row_of(op.rotations, row) + d));
  }
  if ((position + 1) % shape.ratio != 0) return;

  const auto mean = [&](int d) {
    float sum = 0;
    for (int back = shape.ratio - 1; back >= 0; --back) {
      sum += back <= token ? page.rounded(load(row_of(op.index_k, row - back) + d))
                           : page.get(page.raw(position - back, d));
    }
    return sum / shape.ratio;
  };
  const int lead = shape.ratio - 1;
  Head key;
  HeadTransform(shape.head_size, op.index_k_norm, shape.turned / 2)
      .apply(key, mean, lead <= token ? row_of(op.rotations, row - lead) : page.rotation());
#pragma unroll
  for (int j = 0; j < head_lanes; ++j) {
    if (dimension(j) < shape.head_size) page.put(page.key(dimension(j)), key[j]);
  }
}

/// A warp for each of a token's queries, and one for its key.
WEIR_DEVICE void index_store(const AttentionArgs& args) {
  await_inputs();
  const ops::Attention& op = args.op;
  const ops::IndexerShape& shape = op.shape.indexer;
  const int task = block_index() * attention_warps + warp_index();
  const int head = task % (shape.heads + 1);
  const Found found(args, task / (shape.heads + 1), [](const Queries& of) { return of.rows; });
  if (found.missing) return;
  if (head == shape.heads) return store_index_key(args, found.segment, found.index);

  const int query = found.index - (found.queries.rows - found.queries.tokens);
  if (query < 0 || !found.queries.sparse) return;
  const int row = found.segment.first_row + found.index;
  Head x;
  HeadTransform(shape.head_size, op.index_q_norm, shape.turned / 2)
      .read(x, row_of(op.index_q, row) + head * shape.head_size, row_of(op.rotations, row));
  write_head(row_of(args.index.queries, found.queries.first_row + query) + head * shape.head_size,
             x, shape.head_size, 1);
}

/// Neighbouring queries of one segment, which are scored together.
struct IndexTile : Found {
  /// Its number is among those of this wave.
  WEIR_DEVICE IndexTile(const AttentionArgs& args, int number)
      : Found(args, args.index.first_tile + number,
              [&](const Queries& of) { return of.index_tiles(args.op.shape.indexer); }),
        room(index_tokens(args.op.shape.indexer)),
        first_token(index * room),
        tokens(lesser(room, queries.tokens - first_token)),
        scores(row_of(args.index.scores, number * room)) {}

  WEIR_DEVICE int finished_blocks(const AttentionArgs& args, int token) const {
    return (queries.position + first_token + token + 1) / args.op.shape.indexer.ratio;
  }

  int room;
  int first_token;
  int tokens;
  float* scores;
};

/// A thread scores one block, for all of a tile's queries.
WEIR_DEVICE void index_scores(const AttentionArgs& args) {
  await_inputs();
  const ops::IndexerShape& shape = args.op.shape.indexer;
  const int width = args.index.scores.width;
  const IndexTile tile(args, block_index() / (width / index_threads));
  const int block = block_index() % (width / index_threads) * index_threads + thread_index();
  const int blocks = tile.finished_blocks(args, tile.tokens - 1);
  if (block - thread_index() >= blocks) return;

  const int count = tile.tokens * shape.heads;
  const int fours = shape.head_size / 4;
  auto& queries = shared_memory<IndexShared>().queries;
  const auto* from =
      as<Floats<4>>(row_of(args.index.queries, tile.queries.first_row + tile.first_token));
  for (int i = thread_index(); i < count * fours; i += index_threads)
    queries[i / fours][i % fours] = load(from + i);
  sync_block();
  if (block >= blocks) return;

  const IndexPage page(args, tile.segment, block * shape.ratio);
  float sums[index_queries] = {};
  for (int d = 0; d < shape.head_size; d += 8) {
    Eight key;
    page.get_eight(key, page.key(d));
#pragma unroll
    for (int q = 0; q < index_queries; ++q) {
      if (q >= count) break;
      const Floats<4> own[] = {queries[q][d / 4], queries[q][d / 4 + 1]};
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[q] = fmaf(own[i / 4][i % 4], key[i], sums[q]);
    }
  }

  float* to = tile.scores + block;
  float score = 0;
  int heads = 0;
#pragma unroll
  for (int q = 0; q < index_queries; ++q) {
    if (q >= count) break;
    score += sums[q] > 0 ? sums[q] : 0;
    if (++heads < shape.heads) continue;
    store(to, score);
    to += width;
    score = 0;
    heads = 0;
  }
}

/// The least of the largest so many words, and how many of those equal it.
struct Threshold {
  /// A radix selection, from the highest byte down.
  WEIR_DEVICE Threshold(const Word* words, int count, int wanted) : ties(wanted) {
    auto& counts = shared_memory<ChooseShared>().counts;
    constexpr int own_digits = 256 / warp_size;
    Word known = 0;
    for (int shift = 24; shift >= 0; known |= 255U << shift, shift -= 8) {
      if (thread_index() < 256) counts[thread_index()] = 0;
      sync_block();
      for (int i = thread_index(); i < count; i += choose_warps * warp_size) {
        const Word word = load(words + i);
        if ((word & known) == least) count_up(counts[word >> shift & 255]);
      }
      sync_block();
      // Each warp finds the digit by itself. Counts are exact as floats.
      int digit = 255 - own_digits * lane_index();
      int own = 0;
#pragma unroll
      for (int j = 0; j < own_digits; ++j) own += counts[digit - j];
      int left = ties - (static_cast<int>(running_sum(own)) - own);
      const bool is_here = left > 0 && left <= own;
      while (is_here && left > counts[digit]) left -= counts[digit--];
      const int finder = lowest_bit(ballot(is_here));
      least |= shuffle_word(digit, finder) << shift;
      ties = static_cast<int>(shuffle_word(left, finder));
      sync_block();
    }
  }

  Word least = 0;
  int ties;
};

/// A thread block lists one query's blocks in order, and then the unfinished one. No score is
/// negative, so their bits rank as they do.
WEIR_DEVICE void index_choose(const AttentionArgs& args) {
  await_inputs();
  const ops::IndexerShape& shape = args.op.shape.indexer;
  const IndexTile tile(args, block_index() / index_tokens(shape));
  const int token = block_index() % tile.room;
  if (token >= tile.tokens) return;
  const int blocks = tile.finished_blocks(args, token);
  std::int32_t* chosen = chosen_blocks(args, tile.queries.first_row + tile.first_token + token);
  if (blocks <= shape.blocks) {
    for (int i = thread_index(); i <= blocks; i += choose_warps * warp_size) store(chosen + i, i);
    return;
  }

  const Word* scores = as<Word>(tile.scores) + std::size_t{1} * token * args.index.scores.width;
  const Threshold threshold(scores, blocks, shape.blocks);
  // Each warp walks its own stretch twice: to count, and then to write.
  const int each = round_up(divide_up(blocks, choose_warps), warp_size);
  int above = 0;
  int equal = 0;
  const auto walk = [&](bool writes) {
    const int end = lesser(blocks, (warp_index() + 1) * each);
    for (int first = warp_index() * each; first < end; first += warp_size) {
      const int block = first + lane_index();
      const Word score = block < end ? load(scores + block) : 0;
      const bool is_above = score > threshold.least;
      const bool is_equal = block < end && score == threshold.least;
      const Word votes[] = {ballot(is_above), ballot(is_equal)};
      const Word earlier = (1U << lane_index()) - 1;
      const int ties = equal + count_bits(votes[1] & earlier);
      if (writes && (is_above || (is_equal && ties < threshold.ties)))
        store(chosen + above + count_bits(votes[0] & earlier) + lesser(ties, threshold.ties),
              block);
      above += count_bits(votes[0]);
      equal += count_bits(votes[1]);
    }
  };
  walk(false);
  ChooseShared& shared = shared_memory<ChooseShared>();
  if (lane_index() == 0) shared.above[warp_index()] = above;
  if (lane_index() == 0) shared.equal[warp_index()] = equal;
  sync_block();
  const bool is_earlier = lane_index() < warp_index();
  above = fold_lanes<Fold::sum>(is_earlier ? shared.above[lane_index()] : 0);
  equal = fold_lanes<Fold::sum>(is_earlier ? shared.equal[lane_index()] : 0);
  walk(true);
  if (thread_index() == 0) store(chosen + shape.blocks, blocks);
}

}  // namespace weir::cuda::kernels
