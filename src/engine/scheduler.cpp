#include "engine/scheduler.h"

#include <algorithm>
#include <stdexcept>

#include "engine/outputs.h"

namespace weir::engine {

Scheduler::Scheduler(model::Decoder& decoder, const Settings& settings,
                     std::unique_ptr<NetworkDrafter> drafter)
    : decoder_(decoder),
      settings_(settings),
      speculator_(settings_, std::move(drafter)),
      cache_(decoder, settings, speculator_.head_weights()),
      images_(settings.image_encoder.get(), decoder.device(), decoder.config().hidden,
              settings.clock),
      prefill_budget_(settings.chunk) {}

void Scheduler::add(Job job) {
  const std::shared_ptr<Sink> sink = job.sink;
  try {
    std::vector<Token> keys = images_.keys(job);
    waiting_.push_back(std::make_unique<Sequence>(std::move(job), std::move(keys)));
  } catch (...) {
    sink->on_failure(std::current_exception());
  }
}

void Scheduler::step() {
  retire();
  try {
    preempt();
    admit();
    prepare_prompts();
    post_stats();
    if (!running_.empty()) run(plan_step());
  } catch (...) {
    for (const auto& sequence : running_) sequence->fail(std::current_exception());
  }
  retire();
  images_.trim(running_, waiting_);
  cache_.tend();
  speculator_.tend();
}

void Scheduler::cancel_all() {
  for (const auto& sequence : running_) sequence->job().sink->cancelled = true;
  for (const auto& sequence : waiting_) sequence->job().sink->cancelled = true;
  retire();
}

/// A sink hears of the end last, when the statistics already show it.
void Scheduler::retire() {
  std::vector<std::unique_ptr<Sequence>> ended;
  const auto leave = [&](auto& queue) {
    for (std::unique_ptr<Sequence>& sequence : queue) {
      if (sequence->job().sink->cancelled) sequence->finish(FinishReason::cancelled);
      if (!sequence->done()) continue;
      cache_.release(*sequence);
      ended.push_back(std::move(sequence));
    }
    std::erase(queue, nullptr);
  };
  leave(running_);
  leave(waiting_);
  post_stats();
  for (const auto& sequence : ended) {
    sequence->report();
    cache_.settle(*sequence);
    speculator_.release(*sequence);
  }
}

/// Gives each running sequence a page for its next token, at the expense of the youngest.
void Scheduler::preempt() {
  for (std::size_t i = 0; i < running_.size();) {
    if (cache_.grow(*running_[i])) {
      ++i;
    } else {
      cache_.release(*running_.back());
      speculator_.release(*running_.back());
      waiting_.push_front(std::move(running_.back()));
      running_.pop_back();
      ++counts_.preemptions;
    }
  }
}

/// A newcomer waits for a prefix that another is about to compute. It must leave a page for each
/// sequence before it, or it would soon be preempted.
void Scheduler::admit() {
  for (auto next = waiting_.begin();
       next != waiting_.end() && std::ssize(running_) < settings_.streams;) {
    Sequence& sequence = **next;
    if (cache_.should_wait(sequence, running_)) {
      ++next;
      continue;
    }
    bool admitted = false;
    sequence.guard([&] { admitted = cache_.acquire(sequence, static_cast<int>(running_.size())); });
    if (!admitted) break;
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
  }
}

/// Restoring and encoding may take seconds, so they go on between steps, oldest first, for as long
/// as the streams can spare.
void Scheduler::prepare_prompts() {
  const auto count = [&](Phase phase) {
    return static_cast<int>(std::ranges::count(running_, phase, &Sequence::phase));
  };
  // A prompt in prefill is about to keep them waiting too.
  auto patience =
      prefill_budget_.patience(count(Phase::decode)) / (count(Phase::prefill) > 0 ? 3 : 1);
  for (const auto& sequence : running_) {
    const bool restores = sequence->phase() == Phase::restoring;
    if (sequence->phase() == Phase::decode || (!restores && sequence->job().images.empty()))
      continue;
    const auto deadline = settings_.clock() + patience;
    if (restores) sequence->guard([&] { restore(*sequence, patience); });
    if (sequence->phase() != Phase::restoring) {
      sequence->guard(
          [&] { sequence->await_images(!images_.prepare(*sequence, settings_.chunk, deadline)); });
    }
    patience = deadline - settings_.clock();
  }
}

void Scheduler::restore(Sequence& sequence, std::chrono::duration<double> patience) {
  const std::optional<Reuse> reuse = cache_.restore(sequence, patience);
  if (!reuse || !sequence.start(*reuse)) return;
  counts_.prompt_tokens += sequence.length();
  counts_.cache_queries += cache_.enabled() ? sequence.length() : 0;
  counts_.cache_hits += reuse->tokens;
}

/// Chunked prefill: each decoding sequence gets its token and its drafts, and the prompts share a
/// budget of tokens.
StepPlan Scheduler::plan_step() {
  std::vector<Sequence*> decoding;
  std::vector<PrefillBudget::Claim> prompts;
  for (const auto& sequence : running_) {
    if (sequence->phase() == Phase::decode) {
      decoding.push_back(sequence.get());
    } else if (sequence->phase() == Phase::prefill) {
      prompts.push_back({sequence.get(), sequence->lease().computed, sequence->uncomputed(),
                         cache_.until_snapshot(*sequence)});
    }
  }
  const bool causal = decoder_.config().causal;
  if (causal) {
    prefill_budget_.divide(prompts, static_cast<int>(decoding.size()));
  } else {
    prefill_budget_.pack(prompts);
  }
  speculator_.draft(decoding, prompts.empty(), cache_, images_);

  StepPlan plan;
  for (Sequence* sequence : decoding) {
    if (!sequence->drafts().empty()) plan.add_drafts(*sequence, images_.spans(*sequence));
  }
  for (Sequence* sequence : decoding) {
    if (sequence->drafts().empty()) plan.add(*sequence, 1, causal, images_.spans(*sequence));
  }
  for (const PrefillBudget::Claim& prompt : prompts) {
    Sequence& sequence = *prompt.sequence;
    if (prompt.count > 0) plan.add(sequence, prompt.count, causal, images_.spans(sequence));
  }
  return plan;
}

void Scheduler::run(const StepPlan& plan) {
  if (plan.sequences.empty()) return;
  const auto began = settings_.clock();
  decoder_.forward(plan.batch, speculator_.taps());
  counts_.generated_tokens += deliver(plan.outputs, decoder_, speculator_);

  const std::vector<ops::Segment> accepted = plan.accepted_segments();
  decoder_.fold(std::span(accepted).first(plan.speculative));
  speculator_.absorb(plan.batch, accepted);
  const double seconds = std::chrono::duration<double>(settings_.clock() - began).count();
  prefill_budget_.record(seconds);
  speculator_.conclude(std::span(plan.sequences).first(plan.speculative), seconds);
  for (std::size_t i = 0; i < accepted.size(); ++i) {
    cache_.advance(*plan.sequences[i], accepted[i].rows);
  }
}

void Scheduler::post_stats() {
  counts_.running = static_cast<int>(running_.size());
  counts_.waiting = static_cast<int>(waiting_.size());
  counts_.draft_tokens = speculator_.drafted();
  counts_.accepted_tokens = speculator_.accepted();
  counts_.kv_usage = cache_.usage();
  counts_.fault = decoder_.device().fault();
  if (counts_.fault.empty()) counts_.fault = broken_rule_;
  counts_.cache_bytes = cache_.bytes();
  const std::lock_guard lock(mutex_);
  posted_ = counts_;
}

EngineStats Scheduler::stats() const {
  const std::lock_guard lock(mutex_);
  return posted_;
}

void Scheduler::check() const { cache_.check(running_); }

void Scheduler::audit() {
  try {
    check();
  } catch (const std::logic_error& error) {
    broken_rule_ = std::string(error.what()) + "; this is a bug in Weir, so restart it";
    post_stats();
  }
}

}  // namespace weir::engine
