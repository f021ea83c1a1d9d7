#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "engine/cache/tree.h"
#include "ops/batch.h"
#include "weir/request.h"

namespace weir::engine {

/// What memory had for a sequence that has not yet begun to compute.
struct Admission {
  Match match;
  bool was_preempted;
  std::chrono::steady_clock::time_point began;
};

/// What a sequence holds of the cache's memory. Pages that it has filled may be shared.
struct Lease {
  int computed = 0;  ///< Tokens whose KV is in `pages`, and whose state is in `state`.
  std::vector<std::int32_t> pages;
  int state = ops::no_slot;            ///< What the next step starts from: `slot`, or a snapshot.
  int slot = ops::no_slot;             ///< What it writes.
  std::optional<Admission> admission;  ///< Until the folder too has been asked.

  std::uint64_t id = 0;    ///< Names the author of entries. It outlasts a preemption.
  std::set<int> marks;     ///< Positions ahead, at which to leave a snapshot.
  std::vector<int> kept;   ///< Positions at which it found one or left one, in order.
  bool past_call = false;  ///< Its reply has opened a tool call.

  /// The state from before what may be a stop string. The next prompt would diverge there.
  int fallback = ops::no_slot;
  int fallback_position = 0;

  // These outlast a preemption too.
  int common = 0;            ///< The tokens that an earlier request had computed.
  int reached = 0;           ///< The most that it has had computed itself.
  int reread = 0;            ///< How many it has computed of either kind.
  std::uint64_t parked = 0;  ///< The bytes that it has left in the cache, to resume from.
};

/// What a sequence began with.
struct Reuse {
  int tokens = 0;
  std::optional<CacheMiss> miss;
  std::chrono::steady_clock::time_point began;  ///< Before the look-up.
};

}  // namespace weir::engine
