#include "server/relay.h"

#include <algorithm>
#include <cmath>

#include "base/reply_fields.h"
#include "server/protocols/writing.h"
#include "weir/error.h"

namespace weir::server {
namespace {

using Clock = Exchange::Clock;

constexpr std::size_t many_scores = 256;  // To write them takes some milliseconds.

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

template <class Step>
void Relay::post(Step step) {
  service_.transport.post([self = shared_from_this(), step = std::move(step)]() mutable {
    try {
      step();
    } catch (const std::exception&) {
      self->fail(self->exchange_->explain(std::current_exception()));
    }
  });
}

Relay::Relay(Service& service, std::shared_ptr<Exchange> exchange, Task task, Lease engine,
             ModelMetrics& metrics)
    : service_(service),
      exchange_(std::move(exchange)),
      task_(std::move(task)),
      engine_(std::move(engine)),
      metrics_(metrics),
      has_enough_(task_.choices()),
      unfinished_(task_.choices()) {}

void Relay::start() {
  exchange_->hold_places(task_.choices());
  exchange_->claim().take(task_.echo_bytes);
  replies_.resize(task_.choices());
  task_.request.group = ++service_.last_group;
  const auto self = shared_from_this();
  exchange_->prepare(
      std::bind_front(task_.errand ? &Relay::submit_errand : &Relay::submit_choices, self),
      [self](const std::exception_ptr& failure) {
        if (failure) self->post_failure(failure);
      });
}

void Relay::keep_alive() {
  if (unwritten_.empty()) send({[this] { task_.writer->keep_alive(); }});
}

void Relay::cancel() {
  for (const auto& cancel_work : std::exchange(cancels_, {})) cancel_work();
}

void Relay::submit_choices() {
  // Every prompt is checked before any choice starts, since the stream opens with the first.
  std::vector<PreparedRequest> requests;
  try {
    for (const Prompt& prompt : task_.prompts) {
      Request request = task_.request;
      request.prompt = prompt;
      requests.push_back(engine_->prepare(std::move(request)));
    }
  } catch (const Error& error) {
    const std::optional<Error::Overflow> counts = error.overflow();
    if (!counts) throw;
    return post([this, counts = *counts] { refuse_overflow(counts); });
  }
  post([this, first = requests.front()] { exchange_->report_ignored(first.unenforced()); });
  for (int choice = 0; choice < task_.choices() && !exchange_->over(); ++choice) {
    const Generation generation =
        engine_->submit(requests[choice / task_.n], listener(choice), choice % task_.n);
    post([this, generation] { adopt([generation] { generation.cancel(); }); });
  }
}

void Relay::submit_errand() {
  const auto self = shared_from_this();
  const auto on_outcome = [this, self](Errand::Outcome outcome) {
    metrics_.reply(outcome.cancelled ? FinishReason::cancelled : FinishReason::stop,
                   outcome.timings, seconds_since(exchange_->arrival()));
    post([this, outcome = std::move(outcome)]() mutable { take_outcome(std::move(outcome)); });
  };
  // Taken from the task, so that its texts and images are freed once the engine has them.
  auto cancel_work = std::exchange(task_.errand->start, {})(
      *engine_, task_.request.cache_salt, on_outcome,
      [self](const auto& error) { self->post_failure(error); });
  post([this, cancel_work = std::move(cancel_work)] { adopt(cancel_work); });
}

/// Its functions run on the engine's thread.
Listener Relay::listener(int choice) {
  const auto self = shared_from_this();
  const auto on_delta = [this, self, choice, last_token = std::optional<Clock::time_point>()](
                            const Delta& delta) mutable {
    exchange_->claim().grow_reply(delta.tokens.size() * task_.token_bytes());
    if (!delta.tokens.empty()) {
      if (last_token) {
        metrics_.next_token(seconds_since(*last_token));
      } else {
        metrics_.first_token(seconds_since(exchange_->arrival()));
      }
      last_token = Clock::now();
    }
    if (task_.stream || task_.writer->watches())
      post([this, choice, copy = delta]() mutable { take_delta(choice, std::move(copy)); });
  };
  const auto on_reply = [this, self, choice](const Reply& reply) {
    metrics_.reply(has_enough_[choice] ? FinishReason::length : reply.finish_reason, reply.timings,
                   seconds_since(exchange_->arrival()));
    post([this, choice, whole = reply]() mutable { take_reply(choice, std::move(whole)); });
  };
  return {on_delta, on_reply, [self](const auto& error) { self->post_failure(error); }};
}

void Relay::offload(std::function<void()> work) {
  service_.transport.workers().run([self = shared_from_this(), work = std::move(work)] {
    try {
      work();
    } catch (const std::exception&) {
      self->post_failure(std::current_exception());
    }
  });
}

void Relay::answer(std::function<std::string()> make) {
  offload([this, make = std::move(make)] {
    post([this, body = make()]() mutable { exchange_->respond({.body = std::move(body)}); });
  });
}

void Relay::send(Events events) {
  unwritten_.push_back(std::move(events));
  if (unwritten_.size() == 1) write_next();
}

void Relay::write_next() {
  while (!unwritten_.empty() && !unwritten_.front().is_long) {
    write(unwritten_.front());
    send_written();
  }
  if (unwritten_.empty()) return;
  offload([this, &events = unwritten_.front()] {
    write(events);
    post([this] {
      send_written();
      write_next();
    });
  });
}

void Relay::write(Events& events) try { events.write(); } catch (const std::exception&) {
  events.are_last = false;
  post_failure(std::current_exception());
}

void Relay::send_written() {
  const bool are_last = unwritten_.front().are_last;
  unwritten_.pop_front();
  exchange_->write(task_.writer->take());
  if (are_last) exchange_->end_stream();
}

void Relay::post_failure(const std::exception_ptr& failure) {
  post([this, failure] { fail(exchange_->explain(failure)); });
}

void Relay::adopt(std::function<void()> cancel_work) {
  if (exchange_->over()) return cancel_work();
  cancels_.push_back(std::move(cancel_work));
  open_stream();
}

void Relay::open_stream() {
  if (!task_.stream || std::exchange(stream_open_, true)) return;
  exchange_->begin_stream(task_.writer->content_type());
  send({[this] { task_.writer->begin(static_cast<int>(task_.prompts.front().tokens.size())); }});
}

void Relay::take_delta(int choice, Delta delta) {
  if (exchange_->over() || has_failed_) return;
  if (!task_.writer->wants_more(choice, delta) && choice < std::ssize(cancels_)) {
    has_enough_[choice] = true;
    cancels_[choice]();
  }
  if (!task_.stream) return;
  open_stream();
  const bool is_long = delta.prompt_logprobs.size() > many_scores;
  send({[this, choice, delta = std::move(delta)] { task_.writer->delta(choice, delta); }, is_long});
}

void Relay::take_reply(int choice, Reply reply) {
  if (exchange_->over() || has_failed_) return;
  replies_[choice] = std::move(reply);
  const bool last = --unfinished_ == 0;
  if (last) note_totals();
  if (task_.stream) {
    open_stream();
    const auto ending = [this, choice, last] {
      task_.writer->finish(choice, replies_[choice]);
      if (last) task_.writer->end(replies_);
    };
    send({ending, replies_[choice].logprobs.size() > many_scores, last});
  } else if (last) {
    answer([this] { return task_.writer->whole(replies_).dump(); });
  }
}

void Relay::take_outcome(Errand::Outcome outcome) {
  if (outcome.cancelled) return fail({503, "stopping", "the server is stopping; try again"});
  const Timings& timings = outcome.timings;
  exchange_->note(concat(task_.errand->note, " prompt=", timings.cache_n + timings.prompt_n,
                         " cached=", timings.cache_n,
                         " prompt_ms=", std::lround(timings.prompt_ms)));
  if (timings.reread_n > 0) exchange_->note(concat("reread=", timings.reread_n));
  answer(std::move(outcome.write));
}

void Relay::refuse_overflow(Error::Overflow counts) {
  exchange_->note(concat("prompt=", counts.prompt_tokens));
  if (task_.writer->streams_overflow()) open_stream();
  fail(task_.writer->overflow(counts.prompt_tokens, counts.limit));
}

void Relay::fail(const ApiError& error) {
  cancel();
  if (exchange_->over() || std::exchange(has_failed_, true)) return;
  if (!stream_open_) return exchange_->refuse(error);
  exchange_->note(error);
  send({[this, error] { task_.writer->fail(error); }, false, true});
}

void Relay::note_totals() {
  const Usage usage = count_usage(replies_, task_.n);
  const Reply& first = replies_.front();
  exchange_->note(concat(
      "prompt=", usage.prompt, " cached=", usage.cached, " generated=", usage.generated, " finish=",
      name_of(reported_reason(first)), " prompt_ms=", std::lround(first.timings.prompt_ms),
      " tokens_per_second=", std::round(first.timings.predicted_per_second * 10) / 10));
  if (first.reasoning_closed)
    exchange_->note(concat("reasoning_closed=", name_of(*first.reasoning_closed)));
  int reread = 0;
  for (const Reply& reply : replies_) reread += reply.timings.reread_n;
  if (reread > 0) exchange_->note(concat("reread=", reread));
  const Reply& worst = *std::ranges::max_element(
      replies_, {}, [](const Reply& reply) { return reply.timings.reread_n; });
  if (const auto& miss = worst.cache_miss ? worst.cache_miss : first.cache_miss)
    exchange_->note(concat("cache_miss=\"", to_string(*miss), '"'));
}

}  // namespace weir::server
