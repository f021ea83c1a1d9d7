#include "engine/scheduler.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <unordered_set>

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

void Scheduler::step() {
  retire();
  try {
    grow();
    admit();
    prepare_prompts();
    prepare_masks();
    post_stats();
    if (!running_.empty()) run(plan_step());
  } catch (...) {
    for (const auto& sequence : running_) sequence->fail(std::current_exception());
  }
  retire();
  images_.trim(running_, waiting_.line());
  cache_.tend();
  speculator_.tend();
}

void Scheduler::cancel_all() {
  for (const auto& sequence : running_) sequence->job().sink->cancelled = true;
  waiting_.cancel_all();
  retire();
}

int Scheduler::count(Phase phase) const {
  return static_cast<int>(std::ranges::count(running_, phase, &Sequence::phase));
}

int Scheduler::streams_of(std::uint64_t group) const {
  return static_cast<int>(
      std::ranges::count(running_, group, [](const auto& each) { return each->job().group; }));
}

/// A sink hears of the end last, when the statistics already show it.
void Scheduler::retire() {
  const auto has_ended = [](Sequence& sequence) {
    if (sequence.job().sink->cancelled) sequence.finish(FinishReason::cancelled);
    return sequence.done();
  };
  const std::vector<std::shared_ptr<Sink>> unbegun = waiting_.take_cancelled();
  std::vector<std::unique_ptr<Sequence>> ended;
  for (std::unique_ptr<Sequence>& sequence : running_) {
    if (has_ended(*sequence)) ended.push_back(std::move(sequence));
  }
  std::erase(running_, nullptr);
  for (std::size_t i = 0; i < waiting_.line().size();) {
    if (has_ended(*waiting_.line()[i])) {
      ended.push_back(waiting_.take(i));
    } else {
      ++i;
    }
  }
  for (const auto& sequence : ended) cache_.release(*sequence);
  post_stats();
  for (const auto& sequence : ended) {
    sequence->report();
    cache_.settle(*sequence);
    speculator_.release(*sequence);
  }
  for (const auto& sink : unbegun) report(*sink, {FinishReason::cancelled});
}

/// Gives each running sequence a page for its next token, at the expense of the youngest.
void Scheduler::grow() {
  for (std::size_t i = 0; i < running_.size();) {
    cache_.protect(running_.size() > 1 ? running_.back().get() : nullptr);
    if (cache_.grow(*running_[i])) {
      ++i;
    } else {
      preempt(*running_.back());
    }
  }
}

void Scheduler::preempt(const Sequence& sequence) {
  const auto place = std::ranges::find(running_, &sequence, &std::unique_ptr<Sequence>::get);
  cache_.release(**place);
  speculator_.release(sequence);
  waiting_.put_back(std::move(*place));
  running_.erase(place);
  ++counts_.preemptions;
}

/// The line is served in order, but groups that have fewer streams go first. A newcomer waits for a
/// prefix that another is about to compute. It must leave a page for each sequence before it, or it
/// would soon be preempted.
void Scheduler::admit() {
  std::unordered_set<const Sequence*> passed;
  int longest = std::numeric_limits<int>::max();  // That may pass those who wait for memory.
  for (int share = 0; passed.size() < waiting_.line().size(); ++share) {
    for (std::size_t i = 0; i < waiting_.line().size();) {
      const bool is_full = std::ssize(running_) >= settings_.streams;
      const Sequence* surplus = is_full && share == 0 ? find_surplus() : nullptr;
      if (is_full && !surplus) return;
      Sequence& sequence = *waiting_.line()[i++];
      if (streams_of(sequence.job().group) > share || !passed.insert(&sequence).second) continue;
      if (sequence.length() > longest || cache_.should_wait(sequence, running_)) continue;
      bool has_memory = false;
      sequence.guard(
          [&] { has_memory = cache_.acquire(sequence, static_cast<int>(running_.size())); });
      if (!has_memory) {
        if (!may_be_passed(sequence)) return;
        longest = sequence.length() - 1;
        continue;
      }
      passed.erase(&sequence);
      start(waiting_.take(--i));
      if (surplus) preempt(*surplus);
    }
  }
}

/// A sequence that can give its stream to a group which has none, and lose no work by it: the
/// youngest of the group that has the most.
const Sequence* Scheduler::find_surplus() const {
  const Sequence* surplus = nullptr;
  int most = 2;
  for (const auto& sequence : running_) {
    const int streams = streams_of(sequence->job().group);
    if (streams < most || !cache_.can_keep(sequence->lease().computed)) continue;
    surplus = sequence.get();
    most = streams;
  }
  return surplus;
}

/// Only while it would be waiting anyway, for those that were running when it first lacked memory.
bool Scheduler::may_be_passed(Sequence& blocked) const {
  std::optional<std::uint64_t>& since = blocked.seniority.blocked_since;
  if (!since) since = admissions_;
  return std::ranges::any_of(running_,
                             [&](const auto& each) { return each->seniority.admission <= since; });
}

void Scheduler::start(std::unique_ptr<Sequence> sequence) {
  const std::uint64_t ticket = sequence->seniority.ticket;
  sequence->seniority = {ticket, ++admissions_};
  const auto younger = std::ranges::upper_bound(
      running_, ticket, {}, [](const auto& each) { return each->seniority.ticket; });
  running_.insert(younger, std::move(sequence));
}

/// Restoring and encoding may take seconds, so they go on between steps, oldest first, for as long
/// as the streams can spare.
void Scheduler::prepare_prompts() {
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

/// A sequence whose next mask is slow to make sits out the steps until it is made.
void Scheduler::prepare_masks() {
  for (const auto& sequence : running_) {
    if (sequence->phase() != Phase::prefill && sequence->phase() != Phase::decode) continue;
    sequence->guard([&] {
      if (sequence->can_sample()) return;
      sequence->await_mask(masker_.prepare(sequence->generation()->guide, sequence->job().group));
    });
  }
  std::chrono::milliseconds patience(count(Phase::prefill) + count(Phase::decode) == 0 ? 1 : 0);
  for (const auto& sequence : running_) {
    if (sequence->phase() != Phase::masking) continue;
    sequence->guard([&] { sequence->collect_mask(std::exchange(patience, {})); });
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
      prompts.back().fills = !sequence->generation();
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
  counts_.waiting = waiting_.size();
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
