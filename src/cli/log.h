#pragma once

#include <memory>
#include <string_view>
#include <thread>

namespace weir::cli {

/// Notices that never keep their caller waiting. If standard error's reader falls too far behind,
/// lines are dropped, and a later line counts them.
class Log {
 public:
  Log();
  ~Log();  ///< Finishes writing, unless the reader has stopped.

  /// From any thread.
  void write(std::string_view line);

 private:
  struct Backlog;

  const std::shared_ptr<Backlog> backlog_;  ///< A writer that is stuck outlives this.
  std::thread writer_;
};

}  // namespace weir::cli
