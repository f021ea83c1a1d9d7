#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace weir::model {
class ImageEncoder;
}

namespace weir::engine {

/// The bounds that a scheduler works within. The memory plan chooses them.
struct Settings {
  int chunk =
      0;  ///< The most prompt tokens in a step. A model that is not causal reads whole prompts.
  int streams = 0;
  /// For all KV pages and state slots, running or cached. It must hold any one job.
  std::uint64_t memory_bytes = 0;
  std::uint64_t cache_bytes = 0;  ///< The part of that which the cache may hold. 0 is no reuse.
  std::string cache_dir;
  std::uint64_t cache_dir_bytes = 0;
  std::function<void(std::string_view)> notice;  ///< May be empty.
  /// Times the steps. It sizes chunks, and changes no result.
  std::function<std::chrono::steady_clock::time_point()> clock = std::chrono::steady_clock::now;
  std::shared_ptr<model::ImageEncoder> image_encoder;  ///< Null if the model sees nothing.
};

}  // namespace weir::engine
