// One request that is many jobs, none of which generates.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>

#include "api/engine_parts.h"
#include "api/pending.h"
#include "weir/in_flight.h"

namespace weir::api {

/// Leaves a job only the tokens in which it differs from the stem.
inline void cut_to_stem(engine::Job& job, const std::shared_ptr<const std::vector<Token>>& stem) {
  const auto own = std::ranges::mismatch(job.prompt, *stem).in1;
  job.stem = stem;
  job.stem_length = own - job.prompt.begin();
  job.prompt = std::vector(own, job.prompt.end());
}

/// Makes one group of jobs that have been cut to a stem, and has the cache keep the place where
/// they part: for these, and for later ones. Returns that place.
inline int join_at_stem(std::span<engine::Job> jobs) {
  if (jobs.empty()) return 0;
  const auto end =
      static_cast<int>(std::ranges::min_element(jobs, {}, &engine::Job::stem_length)->stem_length);
  for (engine::Job& job : jobs) {
    job.group = jobs.front().group;
    job.turns = {end};
    job.is_conversation = false;
  }
  return end;
}

/// Gathers what the jobs give into a Result, which has `cancelled` and `timings`. Once they are
/// submitted, only the engine's thread changes it.
template <class Result>
class Gathering final : public InFlight<Result>::State {
 public:
  struct Recipe {
    Result blank;
    std::function<void(Result&, std::size_t job, std::span<const float> output)> take;
    std::function<void(Result&)> conclude;  ///< Also if it was cancelled.
  };

  static InFlight<Result> start(Engine& engine, std::vector<engine::Job> jobs, Recipe recipe,
                                ResultListener<Result> listener) {
    const auto self = std::make_shared<Gathering>(std::move(recipe), std::move(listener));
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      jobs[i].sink = {self, &self->parts_.emplace_back(*self, i)};
    }
    if (jobs.empty()) self->end();
    parts_of(engine).worker.submit(std::move(jobs));
    return InFlight<Result>(self);
  }

  Gathering(Recipe recipe, ResultListener<Result> listener)
      : recipe_(std::move(recipe)),
        pending_(std::move(listener.on_result), std::move(listener.on_failure)) {}

  void cancel() noexcept override {
    for (Part& part : parts_) part.cancelled = true;
  }

  Result wait() const override { return pending_.wait(); }

 private:
  using Clock = std::chrono::steady_clock;

  class Part final : public engine::Sink {
   public:
    Part(Gathering& whole, std::size_t index) : whole_(whole), index_(index) {}

    void on_logits(std::span<const float> output) override {
      whole_.recipe_.take(whole_.result_, index_, output);
    }

    void on_finish(const engine::Outcome& outcome) override {
      Result& result = whole_.result_;
      result.cancelled |= outcome.reason == FinishReason::cancelled;
      result.timings.cache_n += outcome.timings.cache_n;
      result.timings.prompt_n += outcome.timings.prompt_n;
      result.timings.reread_n += outcome.timings.reread_n;
      whole_.end_one();
    }

    void on_failure(std::exception_ptr failure) noexcept override {
      if (!whole_.failure_) {
        whole_.failure_ = std::move(failure);
        whole_.cancel();
      }
      whole_.end_one();
    }

   private:
    Gathering& whole_;
    std::size_t index_;
  };

  void end_one() noexcept {
    if (++ended_ == parts_.size()) end();
  }

  void end() noexcept {
    if (failure_) return pending_.reject(failure_);
    Timings& timings = result_.timings;
    timings.prompt_ms = std::chrono::duration<double, std::milli>(Clock::now() - began_).count();
    timings.prompt_per_second = 1000 * timings.prompt_n / timings.prompt_ms;
    try {
      recipe_.conclude(result_);
      pending_.resolve(std::move(result_));
    } catch (...) {
      pending_.reject(std::current_exception());
    }
  }

  Recipe recipe_;
  Result result_ = std::move(recipe_.blank);
  std::deque<Part> parts_;
  std::size_t ended_ = 0;
  std::exception_ptr failure_;
  const Clock::time_point began_ = Clock::now();
  Pending<Result> pending_;
};

}  // namespace weir::api
