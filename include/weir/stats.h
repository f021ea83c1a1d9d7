#pragma once

#include <cstdint>
#include <string>

namespace weir {

struct EngineStats {
  // Now.
  int running = 0;
  int waiting = 0;      ///< Those that were preempted too.
  double kv_usage = 0;  ///< From 0 to 1: the memory for KV and state that running requests hold.
  std::uint64_t cache_bytes = 0;  ///< At most EngineOptions::cache_size, if that is set.
  std::string fault;              ///< Why the engine can do no more work, or empty.

  // Since the engine was made. A prompt counts when its request first runs.
  std::uint64_t prompt_tokens = 0;  ///< Reused or computed.
  std::uint64_t generated_tokens = 0;
  std::uint64_t cache_queries = 0;  ///< Prompt tokens that were looked up.
  std::uint64_t cache_hits = 0;     ///< Prompt tokens that were reused.
  std::uint64_t preemptions = 0;    ///< Times that a request gave way to another.
  std::uint64_t draft_tokens = 0;
  std::uint64_t accepted_tokens = 0;  ///< Drafts that the model itself then chose.
};

/// All the calls of one of the device's operations. Projections are told apart by their shapes.
struct OperationTime {
  std::string name;  ///< "attend", "project 1024 to 248320".
  std::uint64_t calls = 0;
  double seconds = 0;
};

}  // namespace weir
