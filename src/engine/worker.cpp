#include "engine/worker.h"

namespace weir::engine {
namespace {

// Long enough that a client which sends one request after another never waits for an audit.
constexpr std::chrono::milliseconds quiet_before_audit{250};

}  // namespace

Worker::Worker(model::Decoder& decoder, const Settings& settings,
               std::unique_ptr<NetworkDrafter> drafter)
    : image_encoder_(settings.image_encoder),
      scheduler_(decoder, settings, std::move(drafter)),
      thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Worker::submit(Job job) {
  std::vector<Job> jobs;
  jobs.push_back(std::move(job));
  submit(std::move(jobs));
}

void Worker::submit(std::vector<Job> jobs) {
  for (const Job& job : jobs) {
    if (!job.images.empty()) image_encoder_->identity();  // The first call reads every weight.
  }
  {
    const std::lock_guard lock(mutex_);
    for (Job& job : jobs) inbox_.push_back(std::move(job));
  }
  wake_.notify_one();
}

void Worker::run() {
  for (std::vector<Job> arrivals;; arrivals.clear()) {
    bool stopping = false;
    {
      std::unique_lock lock(mutex_);
      const auto has_work = [&] { return stopping_ || !inbox_.empty() || !scheduler_.idle(); };
      if (scheduler_.saving()) {
        wake_.wait_for(lock, std::chrono::milliseconds(1), has_work);
      } else if (!wake_.wait_for(lock, quiet_before_audit, has_work)) {
        lock.unlock();
        scheduler_.audit();
        lock.lock();
        wake_.wait(lock, has_work);
      }
      arrivals.swap(inbox_);
      stopping = stopping_;
    }
    for (Job& job : arrivals) scheduler_.add(std::move(job));
    if (stopping) return scheduler_.cancel_all();
    scheduler_.step();
  }
}

}  // namespace weir::engine
