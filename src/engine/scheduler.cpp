#include "engine/scheduler.h"

#include <algorithm>
#include <stdexcept>

#include "engine/speculation/round.h"

namespace weir::engine {
namespace {

/// Enough drafts to tell a drafter that does not know the model.
constexpr std::uint64_t telling_drafts = 32;

/// Runs one sequence's own code, such as its sink's or its guide's. A failure ends it alone.
template <class Action>
void guarded(Sequence& sequence, const Action& action) {
  if (sequence.done()) return;
  try {
    action();
  } catch (...) {
    sequence.fail(std::current_exception());
  }
}

}  // namespace

Scheduler::Scheduler(model::Decoder& decoder, const Settings& settings,
                     std::unique_ptr<NetworkDrafter> drafter)
    : decoder_(decoder),
      settings_(settings),
      speculator_(settings_, std::move(drafter)),
      cache_(decoder, settings, speculator_.guest()),
      images_(settings.image_encoder.get(), decoder.device(), decoder.config().hidden),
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
    make_room();
    admit();
    post_stats();
    if (!running_.empty()) run_batch();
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

/// Gives each running sequence a page for its next token.
void Scheduler::make_room() {
  for (std::size_t i = 0; i < running_.size();) {
    if (cache_.grow(*running_[i])) {
      ++i;
    } else {
      cache_.release(*running_.back());
      speculator_.release(*running_.back());
      waiting_.push_front(std::move(running_.back()));
      running_.pop_back();
      ++counts_.pauses;
    }
  }
}

/// A newcomer waits for a prefix that another is about to compute. It must leave a page for each
/// sequence before it, or it would soon be paused.
void Scheduler::admit() {
  for (auto next = waiting_.begin();
       next != waiting_.end() && std::ssize(running_) < settings_.streams;) {
    Sequence& sequence = **next;
    if (cache_.should_wait(sequence, running_)) {
      ++next;
      continue;
    }
    std::optional<Reuse> reuse;
    guarded(sequence, [&] { reuse = cache_.acquire(sequence, static_cast<int>(running_.size())); });
    if (!reuse) break;
    if (sequence.start(*reuse)) {
      counts_.prompt_tokens += sequence.length();
      counts_.cache_queries += cache_.enabled() ? sequence.length() : 0;
      counts_.cache_hits += reuse->tokens;
    }
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
  }
}

void Scheduler::run_batch() {
  build_step();
  if (stepped_.empty()) return;
  const auto began = settings_.clock();
  decoder_.forward(step_, speculator_.taps());
  const std::size_t max = decoder_.capacity().outputs;
  for (std::size_t first = 0; first < outputs_.size(); first += max) {
    publish(std::span(outputs_).subspan(first, std::min(max, outputs_.size() - first)));
  }
  for (const Output& question : questions_) answer(question);
  commit();
  const double seconds = std::chrono::duration<double>(settings_.clock() - began).count();
  prefill_budget_.record(seconds);
  speculator_.conclude(seconds);
  for (Sequence* sequence : stepped_) cache_.advance(*sequence);
}

/// Every sequence that is decoding gets its token and its drafts. Those that are still reading
/// share a chunk.
void Scheduler::build_step() {
  readers_.clear();
  decoding_.clear();
  for (const auto& sequence : running_) {
    if (sequence->decoding()) decoding_.push_back(sequence.get());
    if (sequence->unread() == 1) continue;
    readers_.push_back({sequence->lease.computed, sequence->unread(), cache_.readable(*sequence)});
  }
  if (decoder_.config().causal) {
    prefill_budget_.divide(readers_, static_cast<int>(running_.size() - readers_.size()));
  } else {
    prefill_budget_.pack(readers_);
  }

  step_.clear();
  stepped_.clear();
  outputs_.clear();
  questions_.clear();
  speculator_.draft(decoding_, decoding_.size() == running_.size(), cache_, images_);
  for (Sequence* sequence : decoding_) {
    if (!sequence->drafts().empty()) add_round(*sequence);
  }
  rounds_ = stepped_.size();
  step_.logged = static_cast<int>(step_.tokens.size());

  auto reader = readers_.begin();
  for (const auto& sequence : running_) {
    if (sequence->decoding() && !sequence->drafts().empty()) continue;
    const int count = sequence->unread() == 1 ? 1 : reader++->count;
    if (count == 0) continue;
    guarded(*sequence, [&] { images_.prepare(*sequence, count); });
    if (!sequence->done()) add_segment(*sequence, count);
  }
}

void Scheduler::add_segment(Sequence& sequence, int count) {
  Lease& lease = sequence.lease;
  const int position = lease.computed;
  const int end = position + count;
  const int wanted = std::clamp(sequence.first_wanted(), position, end);
  std::vector<Output>& outputs = sequence.job().labels.empty() ? outputs_ : questions_;
  for (int at = wanted; at < end; ++at) {
    outputs.push_back({&sequence, at, static_cast<int>(step_.outputs.size()) + at - wanted});
  }
  step_.add(sequence.tokens().subspan(position, count),
            {.position = position,
             .state_from = lease.state,
             .state_to = lease.slot,
             .causal = decoder_.config().causal,
             .outputs = end - wanted},
            lease.pages, images_.spans(sequence));
  stepped_.push_back(&sequence);
  lease.computed = end;
}

/// The segment commits nothing: `commit` folds in as much of it as turns out to be right.
void Scheduler::add_round(Sequence& sequence) {
  const Lease& lease = sequence.lease;
  std::vector<Token> tokens{sequence.tokens().back()};
  tokens.insert(tokens.end(), sequence.drafts().begin(), sequence.drafts().end());
  for (int depth = 0; depth < std::ssize(tokens); ++depth) {
    outputs_.push_back(
        {&sequence, lease.computed + depth, static_cast<int>(step_.outputs.size()) + depth, depth});
  }
  step_.add(tokens, {.position = lease.computed, .state_from = lease.state}, lease.pages,
            images_.spans(sequence));
  stepped_.push_back(&sequence);
}

/// A draw depends on the tokens before it, through penalties, grammars and stops. So the head runs
/// once for all the rows, but they are drawn from a depth at a time.
void Scheduler::publish(std::span<const Output> outputs) {
  rows_.resize(outputs.size());
  std::ranges::transform(outputs, rows_.begin(), &Output::number);
  const ops::Rows logits = decoder_.logits(rows_);
  const int deepest = std::ranges::max(outputs, {}, &Output::depth).depth;
  for (int depth = 0; depth <= deepest; ++depth) draw(logits, outputs, depth);
}

void Scheduler::draw(ops::Rows logits, std::span<const Output> outputs, int depth) {
  draws_.clear();
  for (int row = 0; row < logits.count; ++row) {
    const Output& output = outputs[row];
    Sequence& sequence = *output.sequence;
    if (output.depth != depth) continue;
    if (depth > 0 && (sequence.done() || sequence.job().sink->cancelled ||
                      !may_draw(sequence.drafts(), sequence.chosen()))) {
      continue;
    }
    ops::SamplingParams draw{.forced = 0};
    guarded(sequence, [&] {
      if (!sequence.wants_raw_logits(output.position)) draw = sequence.draw_at(output.position);
    });
    draw.row = row;
    draws_.push_back(draw);
  }
  if (draws_.empty()) return;
  drawn_.resize(draws_.size());
  decoder_.device().sample(logits, draws_, drawn_);

  for (std::size_t i = 0; i < draws_.size(); ++i) {
    const int row = draws_[i].row;
    Sequence& sequence = *outputs[row].sequence;
    if (sequence.wants_raw_logits(outputs[row].position) &&
        drawn_[i].fault == ops::Sample::Fault::none) {
      host_logits_.resize(logits.width);
      decoder_.device().download(logits[row], std::as_writable_bytes(std::span(host_logits_)));
      guarded(sequence, [&] { sequence.take(host_logits_); });
    } else {
      const int before = sequence.length();
      speculator_.simulate(sequence, drawn_[i]);
      guarded(sequence, [&] { sequence.take(drawn_[i]); });
      counts_.generated_tokens += sequence.length() - before;
    }
  }
}

void Scheduler::answer(const Output& output) {
  Sequence& sequence = *output.sequence;
  guarded(sequence, [&] {
    sequence.take_labels(decoder_.label_logits(output.number, sequence.job().labels));
  });
}

/// A round keeps a row for each token that was drawn, which is what plain decoding would have read.
void Scheduler::commit() {
  const std::uint64_t drafted_before = counts_.draft_tokens;
  kept_ = step_.segments;
  for (std::size_t i = 0; i < rounds_; ++i) {
    Sequence& sequence = *stepped_[i];
    // A sequence that failed in its first draw has drawn none.
    kept_[i].rows = kept_[i].outputs = std::max(static_cast<int>(sequence.chosen().size()), 1);
    kept_[i].state_to = sequence.lease.slot;
    sequence.lease.computed += kept_[i].rows;
    counts_.draft_tokens += sequence.drafts().size();
    counts_.accepted_tokens += count_accepted(sequence.drafts(), sequence.chosen());
  }
  if (drafted_before < telling_drafts && counts_.draft_tokens >= telling_drafts &&
      counts_.accepted_tokens <= 1 && settings_.drafting.is_foreign && settings_.notice) {
    settings_.notice("the drafter's guesses are almost never right, so it may be another model's");
  }
  decoder_.fold(std::span(kept_).first(rounds_));
  speculator_.absorb(step_, kept_);
}

void Scheduler::post_stats() {
  counts_.running = static_cast<int>(running_.size());
  counts_.waiting = static_cast<int>(waiting_.size());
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
