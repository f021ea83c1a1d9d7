// Where snapshots are left: at the places where the next prompt is likely to diverge from this one.
#pragma once

#include <set>

#include "engine/cache/tree.h"
#include "engine/sequence.h"

namespace weir::engine {

/// To prefill this many tokens again is cheaper than another snapshot, or than waiting for one.
constexpr int snapshot_slack = 12;

/// The positions still ahead of a sequence that has just resumed, given what the tree had for it.
std::set<int> place_marks(const Sequence& sequence, const Match& match);

/// Whether to leave a snapshot where a sequence's last step has brought it. It uses up the mark.
bool reaches_mark(const Sequence& sequence, Lease& lease);

}  // namespace weir::engine
