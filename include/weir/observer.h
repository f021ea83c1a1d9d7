#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace weir {

/// Hears about slow work and about anything that departs from what was asked. The library itself
/// prints nothing. Either function may be empty.
struct Observer {
  /// One plain sentence.
  std::function<void(std::string_view message)> notice;
  /// Bytes done of a download or a load, or steps done of other work. The last call for a `task`
  /// has `done == total`.
  std::function<void(std::string_view task, std::uint64_t done, std::uint64_t total)> progress;
};

}  // namespace weir
