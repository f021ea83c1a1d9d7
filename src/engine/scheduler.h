#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/cache/state_cache.h"
#include "engine/image_store.h"
#include "engine/masker.h"
#include "engine/prefill_budget.h"
#include "engine/queue.h"
#include "engine/sequence.h"
#include "engine/settings.h"
#include "engine/speculation/speculator.h"
#include "engine/step_plan.h"
#include "model/decoder.h"
#include "weir/stats.h"

namespace weir::engine {

/// Continuous batching: jobs join and leave at each step, and groups of them take turns. One thread
/// uses it.
///
/// When memory runs out, the youngest job is preempted and leaves its work to the cache. It resumes
/// from what is left of that, which gives the same bits.
class Scheduler {
 public:
  /// The decoder needs the capacity that `capacity_for` gives for these settings.
  Scheduler(model::Decoder& decoder, const Settings& settings,
            std::unique_ptr<NetworkDrafter> drafter = nullptr);

  /// It does not throw: a failure goes to the job's sink.
  void add(Job job) { waiting_.add(std::move(job)); }
  bool idle() const { return running_.empty() && waiting_.size() == 0; }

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
  int count(Phase phase) const;
  int streams_of(std::uint64_t group) const;
  void retire();
  void grow();
  void preempt(const Sequence& sequence);
  void admit();
  const Sequence* find_surplus() const;
  bool may_be_passed(Sequence& blocked) const;
  void start(std::unique_ptr<Sequence> sequence);
  void prepare_prompts();
  void prepare_masks();
  void restore(Sequence& sequence, std::chrono::duration<double> patience);
  StepPlan plan_step();
  void run(const StepPlan& plan);
  void post_stats();

  model::Decoder& decoder_;
  const Settings settings_;
  Speculator speculator_;
  StateCache cache_;
  ImageStore images_;
  PrefillBudget prefill_budget_;
  Masker masker_;
  Queue waiting_{images_};
  std::vector<std::unique_ptr<Sequence>> running_;  ///< Oldest first.
  std::uint64_t admissions_ = 0;

  std::string broken_rule_;
  EngineStats counts_;
  mutable std::mutex mutex_;  ///< Guards `posted_`.
  EngineStats posted_;
};

}  // namespace weir::engine
