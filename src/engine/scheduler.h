#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/pool.h"
#include "engine/sequence.h"
#include "model/decoder.h"

namespace weir::engine {

/// Continuous batching: jobs join and leave at each step, oldest first. One thread uses it.
///
/// When pages run out, the youngest job is paused and gives its pages up. It reads its tokens again
/// later, which gives the same bits. The decoder must have the pages for any one job.
class Scheduler {
 public:
  /// `chunk` is the most prompt tokens in a step. The decoder needs rows for those and for each
  /// slot.
  Scheduler(model::Decoder& decoder, int chunk);

  void add(Job job);
  bool idle() const { return running_.empty() && waiting_.empty(); }

  /// Runs one batch. It does not throw: a failure goes to the jobs that it concerns.
  void step();

  void cancel_all();

 private:
  /// A row of the step whose logits are wanted.
  struct Output {
    Sequence* sequence;
    int position;
    int row;
  };

  void retire();
  void make_room();
  void admit();
  void build_step();
  void publish(std::span<const Output> outputs);

  int pages_short(const Sequence& sequence) const;
  void grow(Sequence& sequence);
  void release(Sequence& sequence);

  model::Decoder& decoder_;
  const int chunk_;
  Pool pages_;
  Pool slots_;
  std::deque<std::unique_ptr<Sequence>> waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;

  model::Step step_;
  std::vector<Output> outputs_;
  std::vector<std::int32_t> rows_;
  std::vector<ops::Draw> draws_;
  std::vector<ops::Drawn> drawn_;
  std::vector<float> host_logits_;
};

}  // namespace weir::engine
