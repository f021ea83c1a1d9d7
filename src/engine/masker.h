#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "engine/job.h"

namespace weir::engine {

/// The thread that makes the masks which would hold a step up. Groups of jobs take turns at it.
class Masker {
 public:
  Masker() : thread_([this] { run(); }) {}
  ~Masker();  ///< It waits for at most one mask.

  /// A guide that has gone by its turn is passed over.
  std::future<void> prepare(std::weak_ptr<Guide> guide, std::uint64_t group);

 private:
  struct Order {
    std::uint64_t group;
    std::packaged_task<void()> task;
  };

  void run();

  std::mutex mutex_;                            ///< Guards the next two.
  std::multimap<std::uint64_t, Order> orders_;  ///< By round. A group has one in each.
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace weir::engine
