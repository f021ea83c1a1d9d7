#include "engine/worker.h"

namespace weir::engine {

Worker::Worker(model::Decoder& decoder, int chunk)
    : scheduler_(decoder, chunk), thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Worker::submit(Job job) {
  {
    const std::lock_guard lock(mutex_);
    inbox_.push_back(std::move(job));
  }
  wake_.notify_one();
}

void Worker::run() {
  for (std::vector<Job> arrivals;; arrivals.clear()) {
    bool stopping = false;
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return stopping_ || !inbox_.empty() || !scheduler_.idle(); });
      arrivals.swap(inbox_);
      stopping = stopping_;
    }
    for (Job& job : arrivals) scheduler_.add(std::move(job));
    if (stopping) return scheduler_.cancel_all();
    scheduler_.step();
  }
}

}  // namespace weir::engine
