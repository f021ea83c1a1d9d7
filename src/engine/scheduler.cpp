#include "engine/scheduler.h"

#include <algorithm>

#include "base/integers.h"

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

Scheduler::Scheduler(model::Decoder& decoder, int chunk)
    : decoder_(decoder),
      chunk_(chunk),
      pages_(decoder.capacity().pages),
      slots_(decoder.capacity().slots) {}

void Scheduler::add(Job job) { waiting_.push_back(std::make_unique<Sequence>(std::move(job))); }

void Scheduler::step() {
  retire();
  make_room();
  admit();
  if (running_.empty()) return;
  try {
    build_step();
    decoder_.forward(step_);
    const std::size_t most = decoder_.capacity().outputs;
    for (std::size_t first = 0; first < outputs_.size(); first += most) {
      publish(std::span(outputs_).subspan(first, std::min(most, outputs_.size() - first)));
    }
  } catch (...) {
    for (const auto& sequence : running_) sequence->fail(std::current_exception());
  }
  retire();
}

void Scheduler::cancel_all() {
  for (const auto& sequence : running_) sequence->job().sink->cancelled = true;
  for (const auto& sequence : waiting_) sequence->job().sink->cancelled = true;
  retire();
}

void Scheduler::retire() {
  const auto leaves = [&](const std::unique_ptr<Sequence>& sequence) {
    if (sequence->job().sink->cancelled) {
      guarded(*sequence, [&] { sequence->finish(FinishReason::cancelled); });
    }
    if (sequence->done()) release(*sequence);
    return sequence->done();
  };
  std::erase_if(running_, leaves);
  std::erase_if(waiting_, leaves);
}

/// Gives each running sequence a page for its next token.
void Scheduler::make_room() {
  for (std::size_t i = 0; i < running_.size();) {
    if (pages_short(*running_[i]) <= pages_.available()) {
      grow(*running_[i++]);
    } else {
      release(*running_.back());
      waiting_.push_front(std::move(running_.back()));
      running_.pop_back();
    }
  }
}

/// A newcomer must leave a page for each sequence before it, or it would soon be paused.
void Scheduler::admit() {
  while (!waiting_.empty() && slots_.available() > 0 &&
         pages_short(*waiting_.front()) + std::ssize(running_) <= pages_.available()) {
    Sequence& sequence = *running_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
    sequence.slot = slots_.take();
    grow(sequence);
  }
}

/// Every sequence that is decoding gets its token. Those that are still reading share the chunk.
void Scheduler::build_step() {
  step_.clear();
  outputs_.clear();
  int budget = chunk_;
  for (const auto& sequence : running_) {
    const int position = sequence->computed;
    int count = sequence->length() - position;
    if (count > 1) {
      count = std::min(count, budget);
      budget -= count;
    }
    if (count == 0) continue;
    const int first_row = static_cast<int>(step_.tokens.size());
    step_.add(sequence->tokens().subspan(position, count),
              {.position = position,
               .state_from = position == 0 ? ops::no_slot : sequence->slot,
               .state_to = sequence->slot},
              sequence->pages);
    sequence->start_clock();
    sequence->computed += count;
    for (int at = std::max(position, sequence->first_wanted()); at < sequence->computed; ++at) {
      outputs_.push_back({sequence.get(), at, first_row + at - position});
    }
  }
}

void Scheduler::publish(std::span<const Output> outputs) {
  rows_.clear();
  draws_.clear();
  for (const auto& [sequence, position, row] : outputs) {
    ops::Draw draw{.forced = 0};
    guarded(*sequence, [&, s = sequence, at = position] {
      if (!s->wants_raw_logits(at)) draw = s->draw_at(at);
    });
    draw.row = static_cast<int>(rows_.size());
    draws_.push_back(draw);
    rows_.push_back(row);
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
      guarded(sequence, [&] { sequence.take(drawn_[i]); });
    }
  }
}

int Scheduler::pages_short(const Sequence& sequence) const {
  return divide_up(sequence.length(), ops::page_size) - static_cast<int>(sequence.pages.size());
}

void Scheduler::grow(Sequence& sequence) {
  while (pages_short(sequence) > 0) sequence.pages.push_back(pages_.take());
}

void Scheduler::release(Sequence& sequence) {
  for (const std::int32_t page : sequence.pages) pages_.give_back(page);
  if (sequence.slot != ops::no_slot) slots_.give_back(sequence.slot);
  sequence.pages.clear();
  sequence.slot = ops::no_slot;
  sequence.computed = 0;
}

}  // namespace weir::engine
