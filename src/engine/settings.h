#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace weir::model {
class ImageEncoder;
}

namespace weir::engine {

struct Drafting {
  static constexpr int max = 15;  ///< Drafts for one sequence in one round.

  bool lookup = false;
  int fixed = 0;  ///< Drafts in every round. 0 leaves that to the controller.
  int rows = 0;   ///< The most drafts in one step, of all sequences together.
  std::optional<float> simulated_acceptance;
  bool is_foreign = false;  ///< The network was named by the user, and may be another model's.
};

/// The bounds that a scheduler works within. The memory plan chooses them.
struct Settings {
  /// The most prompt tokens in a step. A model that is not causal takes whole prompts.
  int chunk = 0;
  int streams = 0;
  /// For all KV pages and state slots, running or cached. It must hold any one job.
  std::uint64_t memory_bytes = 0;
  std::uint64_t cache_bytes = 0;  ///< The part of that which the cache may hold. 0 is no reuse.
  bool cache_stretches = false;   ///< It may hold more, for the sake of one long conversation.
  /// More for the cache, which only snapshots can use: the device moves them to host memory.
  std::uint64_t spill_bytes = 0;
  std::string cache_dir;
  std::uint64_t cache_dir_bytes = 0;
  std::chrono::duration<double> cache_dir_age{};  ///< At which an unused file expires. 0 is never.
  std::function<void(std::string_view)> notice;   ///< May be empty.
  /// Times the steps. It sizes chunks and rounds, and changes no result.
  std::function<std::chrono::steady_clock::time_point()> clock = std::chrono::steady_clock::now;
  std::shared_ptr<model::ImageEncoder> image_encoder;  ///< Null if the model has no vision encoder.
  Drafting drafting;
};

}  // namespace weir::engine
