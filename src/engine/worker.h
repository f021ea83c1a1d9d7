#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/scheduler.h"

namespace weir::engine {

/// The engine's thread. It steps the scheduler while there is work, and sleeps otherwise.
class Worker {
 public:
  Worker(model::Decoder& decoder, const Settings& settings,
         std::unique_ptr<NetworkDrafter> drafter = nullptr);
  ~Worker();  ///< Cancels every job.

  /// From any thread. Jobs that come together arrive before the same step.
  void submit(Job job);
  void submit(std::vector<Job> jobs);
  EngineStats stats() const { return scheduler_.stats(); }

 private:
  void run();

  const std::shared_ptr<model::ImageEncoder> image_encoder_;
  Scheduler scheduler_;
  std::mutex mutex_;  ///< Guards the next two.
  std::vector<Job> inbox_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace weir::engine
