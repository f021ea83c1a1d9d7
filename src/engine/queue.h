#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/image_store.h"
#include "engine/sequence.h"

namespace weir::engine {

/// The jobs that wait for a stream. Each group has one place in line, however many jobs it has.
/// The next job joins the end of the line when that one leaves, and only then becomes a Sequence.
class Queue {
 public:
  using Line = std::deque<std::unique_ptr<Sequence>>;

  explicit Queue(const ImageStore& images) : images_(images) {}

  const Line& line() const { return line_; }
  int size() const { return static_cast<int>(line_.size()) + held_back_; }

  /// It does not throw: a failure goes to the job's sink.
  void add(Job job);

  /// One that was preempted goes to the front.
  void put_back(std::unique_ptr<Sequence> sequence);

  std::unique_ptr<Sequence> take(std::size_t index);

  /// Removes the jobs that were cancelled before they joined the line, and gives their sinks.
  std::vector<std::shared_ptr<Sink>> take_cancelled();

  void cancel_all();

 private:
  struct Group {
    int in_line = 0;
    std::deque<Job> rest;
  };

  /// If the group has nobody in line, its next job joins, or else the group is forgotten.
  void refill(std::uint64_t id);

  const ImageStore& images_;
  Line line_;
  std::unordered_map<std::uint64_t, Group> groups_;
  int held_back_ = 0;  ///< In every group's `rest`.
  std::uint64_t tickets_ = 0;
};

}  // namespace weir::engine
