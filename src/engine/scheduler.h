#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/cache/state_cache.h"
#include "engine/image_store.h"
#include "engine/prefill_budget.h"
#include "engine/sequence.h"
#include "engine/settings.h"
#include "engine/speculation/speculator.h"
#include "model/decoder.h"
#include "weir/stats.h"

namespace weir::engine {

/// Continuous batching: jobs join and leave at each step, oldest first. One thread uses it.
///
/// When memory runs out, the youngest job is paused and leaves its work to the cache. It resumes
/// from what is left of that, which gives the same bits.
class Scheduler {
 public:
  /// The decoder needs the capacity that `capacity_for` gives for these settings.
  Scheduler(model::Decoder& decoder, const Settings& settings,
            std::unique_ptr<NetworkDrafter> drafter = nullptr);

  void add(Job job);  ///< It does not throw: a failure goes to the job's sink.
  bool idle() const { return running_.empty() && waiting_.empty(); }

  /// Whether the cache has work left for its folder, which goes on between steps, even idle ones.
  bool saving() const { return cache_.saving() || speculator_.saving(); }

  /// Runs one batch. It does not throw: a failure goes to the jobs that it concerns.
  void step();

  void cancel_all();

  /// From any thread.
  EngineStats stats() const;

  /// Throws std::logic_error unless the cache is sound and within its budgets.
  void check() const;

  /// The same, but a broken rule, such as a page that nobody accounts for, becomes a lasting
  /// EngineStats::fault. It visits the whole cache, so it is for when there is nothing else to do.
  void audit();

 private:
  /// A row of the step whose logits are wanted.
  struct Output {
    Sequence* sequence;
    int position;
    int number;     ///< Among the step's outputs.
    int depth = 0;  ///< The drafts before it. It counts only if they are all accepted.
  };

  void retire();
  void make_room();
  void admit();
  void run_batch();
  void build_step();
  void add_segment(Sequence& sequence, int count);
  void add_round(Sequence& sequence);
  void publish(std::span<const Output> outputs);
  void draw(ops::Rows logits, std::span<const Output> outputs, int depth);
  void answer(const Output& output);
  void commit();
  void post_stats();

  model::Decoder& decoder_;
  const Settings settings_;
  Speculator speculator_;
  StateCache cache_;
  ImageStore images_;
  PrefillBudget prefill_budget_;
  std::deque<std::unique_ptr<Sequence>> waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;

  model::Step step_;
  std::vector<PrefillBudget::Reader> readers_;
  std::vector<Sequence*> decoding_;
  std::vector<Sequence*> stepped_;  ///< One for each segment. Those with drafts come first.
  std::size_t rounds_ = 0;          ///< How many those are.
  std::vector<ops::Segment> kept_;
  std::vector<Output> outputs_;
  std::vector<Output> questions_;  ///< Those that want only their labels.
  std::vector<std::int32_t> rows_;
  std::vector<ops::SamplingParams> draws_;
  std::vector<ops::Sample> drawn_;
  std::vector<float> host_logits_;

  std::string broken_rule_;
  EngineStats counts_;
  mutable std::mutex mutex_;  ///< Guards `posted_`.
  EngineStats posted_;
};

}  // namespace weir::engine
