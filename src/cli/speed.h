// The measurements behind `weir bench`.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "weir/engine.h"

namespace weir::cli {

using Profile = std::vector<OperationTime>;

/// What each of `streams` requests does at once.
struct Workload {
  int prompt = 1;
  int generate = 1;
  int streams = 1;
};

/// All streams together. The prompt phase lasts until every stream has its first token, and the
/// decode phase from then to the end. With one token to generate, the decode figures are zero.
struct Speed {
  std::int64_t prompt_n = 0;
  std::int64_t predicted_n = 0;
  std::int64_t draft_n = 0;
  std::int64_t draft_n_accepted = 0;
  double prompt_ms = 0;
  double predicted_ms = 0;
  double prompt_per_second = 0;
  double predicted_per_second = 0;
  double prompt_operations_per_second = 0;
  /// The active weights once a step; for each token, its state read and written, and its KV read.
  /// With drafts, this is what plain decoding would move to be as fast.
  double decode_bytes_per_second = 0;
  std::uint64_t tokens_digest = 0;  ///< Of every generated token, stream by stream.
  /// Each phase's operations, if the engine times them.
  Profile prompt_profile;
  Profile decode_profile;
};

/// Adds to `total` the operations of `other`, or with a `sign` of -1 takes them off.
void accumulate(Profile& total, const Profile& other, int sign = 1);

/// Greedy replies to prompts of fresh random tokens, which no cache can have seen.
Speed measure_speed(Engine& engine, const Workload& workload, std::mt19937& random);

/// The most memory that the process has held, leaving out what it held for one excused task.
class PeakMemory {
 public:
  std::uint64_t bytes() const;

  /// Returns whether the system could forget the task's peak.
  bool excuse(const std::function<void()>& task);

 private:
  std::uint64_t earlier_ = 0;
};

}  // namespace weir::cli
