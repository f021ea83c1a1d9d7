#pragma once

#include "engine/cache/memory.h"
#include "engine/cache/tree.h"

namespace weir::engine {

/// The end of the reply, its tool call, the start of its turn, and the start of the turn before.
constexpr int last_snapshots = 4;

/// The leaf, or the snapshot inside the tree, that saves the least work for its size. Null if the
/// tree holds nothing. With `for_requests`, pages that a running request also holds come last,
/// since evicting them frees nothing. What a preempted request is to resume from comes next to
/// last.
///
/// The tree is cut into conversations: at a fork, the trunk belongs to the branch used last. The
/// last few snapshots of a conversation are worth all of its tokens, for its pages and a slot, so a
/// long one outranks a short one. An earlier snapshot is worth only the tokens since the one before
/// it, and little of that unless prompts have diverged there.
///
/// Entries age by the tokens that eviction has made requests prefill again, and not by time or by
/// traffic. So requests that never return age nothing, however many they are, while a conversation
/// that keeps missing soon displaces those that have been left.
Node* choose_victim(const Tree& tree, const Memory& memory, bool for_requests);

}  // namespace weir::engine
