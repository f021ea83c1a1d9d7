#include "engine/scheduler.h"

#include <algorithm>

namespace weir::engine {
namespace {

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

Scheduler::Scheduler(model::Decoder& decoder, const Settings& settings)
    : decoder_(decoder),
      settings_(settings),
      cache_(decoder, settings),
      images_(settings.image_encoder.get(), decoder.device(), decoder.config().hidden),
      pacer_(settings.chunk) {}

void Scheduler::add(Job job) {
  std::vector<Token> keys = images_.keys(job);
  waiting_.push_back(std::make_unique<Sequence>(std::move(job), std::move(keys)));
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
  }
}

/// Gives each running sequence a page for its next token.
void Scheduler::make_room() {
  for (std::size_t i = 0; i < running_.size();) {
    if (cache_.grow(*running_[i])) {
      ++i;
    } else {
      cache_.release(*running_.back());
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
    const auto reuse = cache_.acquire(sequence, static_cast<int>(running_.size()));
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
  decoder_.forward(step_);
  const std::size_t most = decoder_.capacity().outputs;
  for (std::size_t first = 0; first < outputs_.size(); first += most) {
    publish(std::span(outputs_).subspan(first, std::min(most, outputs_.size() - first)));
  }
  for (const Output& question : questions_) answer(question);
  pacer_.record(std::chrono::duration<double>(settings_.clock() - began).count());
  for (Sequence* sequence : stepped_) cache_.advance(*sequence);
}

/// Every sequence that is decoding gets its token. Those that are still reading share a chunk.
void Scheduler::build_step() {
  readers_.clear();
  for (const auto& sequence : running_) {
    if (sequence->unread() == 1) continue;
    readers_.push_back({sequence->lease.computed, sequence->unread(), cache_.readable(*sequence)});
  }
  if (decoder_.config().causal) {
    pacer_.divide(readers_, static_cast<int>(running_.size() - readers_.size()));
  } else {
    pacer_.pack(readers_);
  }

  step_.clear();
  stepped_.clear();
  outputs_.clear();
  questions_.clear();
  auto reader = readers_.begin();
  for (const auto& sequence : running_) {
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

void Scheduler::publish(std::span<const Output> outputs) {
  rows_.clear();
  draws_.clear();
  for (const auto& [sequence, position, number] : outputs) {
    ops::Draw draw{.forced = 0};
    guarded(*sequence, [&, s = sequence, at = position] {
      if (!s->wants_raw_logits(at)) draw = s->draw_at(at);
    });
    draw.row = static_cast<int>(rows_.size());
    draws_.push_back(draw);
    rows_.push_back(number);
  }
  const ops::Rows logits = decoder_.logits(rows_);
  drawn_.resize(draws_.size());
  decoder_.device().sample(logits, draws_, drawn_);

  for (int i = 0; i < logits.count; ++i) {
    Sequence& sequence = *outputs[i].sequence;
    if (sequence.wants_raw_logits(outputs[i].position) &&
        drawn_[i].fault == ops::Drawn::Fault::none) {
      host_logits_.resize(logits.width);
      decoder_.device().download(logits[i], std::as_writable_bytes(std::span(host_logits_)));
      guarded(sequence, [&] { sequence.take(host_logits_); });
    } else {
      const int before = sequence.length();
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

void Scheduler::post_stats() {
  counts_.running = static_cast<int>(running_.size());
  counts_.waiting = static_cast<int>(waiting_.size());
  counts_.kv_usage = cache_.usage();
  counts_.fault = decoder_.device().fault();
  counts_.cache_bytes = cache_.bytes();
  const std::lock_guard lock(mutex_);
  posted_ = counts_;
}

EngineStats Scheduler::stats() const {
  const std::lock_guard lock(mutex_);
  return posted_;
}

void Scheduler::check() const { cache_.check(running_); }

}  // namespace weir::engine
