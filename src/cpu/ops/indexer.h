#pragma once

#include <cstdint>
#include <vector>

#include "cpu/runtime/context.h"
#include "ops/attention.h"
#include "ops/batch.h"

namespace weir::cpu {

/// Chooses the blocks that each token of sparse attention sees, as ops::IndexerShape says.
class Indexer {
 public:
  /// What it keeps in a page.
  static std::size_t page_bytes(const ops::AttentionShape& shape);

  explicit Indexer(Context& context) : context_(context) {}

  /// Its part of each page begins at `pages`.
  void run(const ops::Batch& batch, const ops::Attention& op, ops::Store pages);

  /// For a row of the last batch that is past the dense positions: its blocks in order, and then
  /// the unfinished one.
  const std::int32_t* chosen(int row) const { return chosen_ + std::size_t{1} * row * stride_; }

 private:
  template <class Key>
  class Run;

  /// Neighbouring rows of one segment, which are scored together.
  struct Group {
    const ops::Segment* segment;
    int first_row;
    int rows;
    int first_score;  ///< Among the rows of its wave.
    int first_task;
  };

  Context& context_;
  Scratch rows_;
  Scratch scores_;
  std::int32_t* chosen_ = nullptr;
  int stride_ = 0;
  std::vector<Group> wave_;
};

}  // namespace weir::cpu
