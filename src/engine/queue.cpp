#include "engine/queue.h"

#include <utility>

namespace weir::engine {

void Queue::add(Job job) {
  const std::uint64_t id = job.group;
  groups_[id].rest.push_back(std::move(job));
  ++held_back_;
  refill(id);
}

void Queue::put_back(std::unique_ptr<Sequence> sequence) {
  ++groups_[sequence->job().group].in_line;
  line_.push_front(std::move(sequence));
}

std::unique_ptr<Sequence> Queue::take(std::size_t index) {
  std::unique_ptr<Sequence> sequence = std::move(line_[index]);
  line_.erase(line_.begin() + static_cast<std::ptrdiff_t>(index));
  --groups_.at(sequence->job().group).in_line;
  refill(sequence->job().group);
  return sequence;
}

void Queue::refill(std::uint64_t id) {
  Group& group = groups_.at(id);
  for (; group.in_line == 0 && !group.rest.empty(); group.rest.pop_front(), --held_back_) {
    Job& job = group.rest.front();
    const std::shared_ptr<Sink> sink = job.sink;
    try {
      job.complete_prompt();
      std::vector<Token> keys = images_.keys(job);
      line_.push_back(std::make_unique<Sequence>(std::move(job), std::move(keys)));
      line_.back()->seniority.ticket = ++tickets_;
      ++group.in_line;
    } catch (...) {
      sink->on_failure(std::current_exception());
    }
  }
  if (group.in_line == 0) groups_.erase(id);
}

std::vector<std::shared_ptr<Sink>> Queue::take_cancelled() {
  std::vector<std::shared_ptr<Sink>> sinks;
  if (held_back_ == 0) return sinks;
  for (auto& [id, group] : groups_) {
    std::erase_if(group.rest, [&](const Job& job) {
      const bool is_cancelled = job.sink->cancelled;
      if (is_cancelled) sinks.push_back(job.sink);
      return is_cancelled;
    });
  }
  held_back_ -= static_cast<int>(sinks.size());
  return sinks;
}

void Queue::cancel_all() {
  for (const auto& sequence : line_) sequence->job().sink->cancelled = true;
  for (const auto& [id, group] : groups_) {
    for (const Job& job : group.rest) job.sink->cancelled = true;
  }
}

}  // namespace weir::engine
