#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

namespace weir::ops {

/// Positions in a KV page. Attention's arithmetic follows pages, so this is part of its bits.
constexpr int page_size = 64;

/// A segment that is no longer than this, as every draft is, takes a GPU's decode kernels. Nothing
/// else in the batch has a say, which keeps a reply's bits equal across batching and speculation.
constexpr int brief_rows = 32;

constexpr int no_slot = -1;

/// Consecutive tokens of one sequence: a prompt chunk, a decode token, or a draft to verify.
struct Segment {
  int first_row = 0;  ///< Where its tokens are in the batch's Rows.
  int rows = 0;
  int position = 0;    ///< Tokens of the sequence before this segment.
  int first_page = 0;  ///< Where its sequence's pages begin in Batch::pages.
  /// The slot that holds the recurrent state before the segment; `no_slot` is the zero state.
  int state_from = no_slot;
  /// The slot that receives the state after it. It may be `state_from`; another slot leaves that
  /// one behind as a snapshot, and `no_slot` commits nothing.
  int state_to = no_slot;
  bool causal = true;  ///< Otherwise each row attends to the whole segment,
  int later = 0;       ///< and to this many tokens after it, which are in its pages already.
  /// How many of its last rows have results that are wanted, and where those are among the batch's.
  int outputs = std::numeric_limits<int>::max();
  int first_output = 0;
};

/// A ragged batch as index arrays. No segment writes a page or a slot that another one uses.
struct Batch {
  std::span<const Segment> segments;  ///< In host memory, to shape the work.
  const Segment* device_segments = nullptr;
  const std::int32_t* pages = nullptr;       ///< In device memory: every segment's page numbers.
  std::span<const std::int32_t> host_pages;  ///< The same numbers, in host memory.

  const Segment& segment_of(int row) const {
    return *(std::ranges::upper_bound(segments, row, {}, &Segment::first_row) - 1);
  }
};

}  // namespace weir::ops
