#pragma once

#include <vector>

#include "cpu/ops/indexer.h"
#include "cpu/runtime/context.h"
#include "ops/attention.h"
#include "ops/batch.h"

namespace weir::cpu {

/// Attention over paged KV.
///
/// A query has a softmax for each span of pages, and the spans' results merge in order. Pages and
/// spans are fixed by absolute position, so the bits are the same whether one task walks a whole
/// prompt or the threads share one token's long context. In sparse attention they are fixed by the
/// place among the positions that a token sees.
class Attention {
 public:
  static std::size_t page_bytes(const ops::AttentionShape& shape);

  explicit Attention(Context& context) : context_(context) {}

  void run(const ops::Batch& batch, const ops::Attention& op);

  /// Some tokens of one segment and one page, with all the query heads of one KV head.
  struct Tile {
    const ops::Segment* segment;
    int kv_head;
    int first;  ///< Within the segment.
    int tokens;
    int first_span;              ///< Those before it are hidden from all its tokens.
    int spans;                   ///< From that one on.
    std::size_t saved;           ///< Where its spans' results are kept, if they are computed apart.
    const std::int32_t* blocks;  ///< If its one token sees only these, as Indexer::chosen has them.
  };

 private:
  struct Task {
    int tile;
    int first_span;
    int spans;  ///< If they are all the tile's, the task finishes it.
  };

  template <class Element>
  void run_with(const ops::Batch& batch, const ops::Attention& op);
  std::size_t plan(const ops::Batch& batch, const ops::Attention& op);

  Context& context_;
  Indexer indexer_{context_};
  std::vector<Tile> tiles_;
  std::vector<Task> tasks_;
  std::vector<int> split_tiles_;
  std::uint64_t bytes_ = 0;  ///< Of pages, counted once for each segment.
  Scratch shared_;
};

}  // namespace weir::cpu
