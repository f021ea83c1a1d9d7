#include "engine/masker.h"

namespace weir::engine {

Masker::~Masker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::future<void> Masker::prepare(std::weak_ptr<Guide> guide, std::uint64_t group) {
  std::packaged_task<void()> task([guide = std::move(guide)] {
    if (const auto wanted = guide.lock()) wanted->prepare();
  });
  std::future<void> done = task.get_future();
  const std::lock_guard lock(mutex_);
  std::uint64_t round = orders_.empty() ? 0 : orders_.begin()->first;
  for (const auto& [its_round, order] : orders_) {
    if (order.group == group) round = its_round + 1;
  }
  orders_.emplace(round, Order{group, std::move(task)});
  wake_.notify_one();
  return done;
}

void Masker::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !orders_.empty(); });
    if (stopping_) return;
    const auto next = orders_.extract(orders_.begin());
    lock.unlock();
    next.mapped().task();
  }
}

}  // namespace weir::engine
