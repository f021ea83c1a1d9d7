// Fits a model into memory. It is arithmetic alone: it opens nothing, and asks no device.
#pragma once

#include <cstdint>
#include <optional>

#include "planner/sizes.h"

namespace weir::planner {

/// What the user has settled. The planner chooses the rest, and changes none of this.
struct Asked {
  enum class Part { no, if_room, yes };

  Quant quant = Quant::automatic;
  int chunk = 512;
  std::optional<int> streams;
  std::optional<int> context;
  std::optional<std::uint64_t> cache_size;
  bool cache_dir = false;
  int draft_tokens = 0;
  Part lookup = Part::no;
  Part network = Part::no;
  bool for_requests = true;  ///< Whether to set memory aside for them, beyond the least.
};

/// The memory that one model may have, in bytes. Another in the same process gets what is left.
struct Room {
  std::uint64_t available = 0;
  /// The precision is chosen by this alone, so that a machine's answers do not depend on its load.
  std::uint64_t dependable = available;
  std::uint64_t host = 0;         ///< Beside a GPU: for weights, and for snapshots that spill.
  bool is_address_space = false;  ///< That is what is short, and not memory.
};

struct Plan {
  Choice choice;
  std::uint64_t kv_bytes = 0;       ///< The most that running requests need.
  std::uint64_t paged_bytes = 0;    ///< For all pages and slots, running or cached.
  std::uint64_t cache_bytes = 0;    ///< The part of that which the cache may hold.
  std::uint64_t spill_bytes = 0;    ///< More for the cache, in host memory.
  std::uint64_t request_bytes = 0;  ///< For bodies, images and replies, in host memory.
};

inline constexpr int default_streams = 16;
inline constexpr int useful_context = 4096;  ///< Below it, coarser weights are the better saving.
inline constexpr int min_context = 512;

/// All that was asked for, and the best of what was left open, but no optional part.
Choice ideal(const Sizes& sizes, const Asked& asked);

/// The same with one stream and a useful context, where those were left open.
Choice modest(Choice choice, const Asked& asked);

/// The ideal, after the concessions that the room calls for.
Choice bare(const Sizes& sizes, const Asked& asked, const Room& room);

/// That, with the optional parts that there is room for. Nothing if it does not fit by itself.
std::optional<Plan> fit(const Sizes& sizes, const Asked& asked, const Room& room);

/// The most room whose plan reserves no more than `space`. Pages and slots share their memory, but
/// each has addresses for all of it.
Room within_address_space(const Sizes& sizes, const Asked& asked, Room room, std::uint64_t space);

/// The most tokens, up to the choice's own context, that fit with the rest of it.
int longest_context(const Sizes& sizes, const Choice& choice, std::uint64_t available);

}  // namespace weir::planner
