#include "server/relay.h"

#include <algorithm>
#include <cmath>

#include "base/reply_fields.h"
#include "server/protocols/writing.h"
#include "weir/error.h"

namespace weir::server {
namespace {

using Clock = Exchange::Clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The first choice keeps the seed. The others' are far from any that a client would try next.
std::uint64_t choice_seed(std::uint64_t seed, int choice) {
  return seed + choice * 0x9E3779B97F4A7C15U;
}

}  // namespace

template <class Step>
void Relay::post(Step step) {
  service_.transport.post([self = shared_from_this(), step = std::move(step)]() mutable {
    try {
      step();
    } catch (const std::exception&) {
      self->fail(ApiError::from(std::current_exception()));
    }
  });
}

/// One choice's listener, on the engine's thread.
class Relay::Follower {
 public:
  Follower(std::shared_ptr<Relay> relay, int choice) : relay_(std::move(relay)), choice_(choice) {}

  void on_delta(const Delta& delta) {
    if (!delta.tokens.empty()) {
      Metrics& metrics = relay_->service_.metrics;
      tokens_ == 0 ? metrics.first_token(seconds_since(relay_->exchange_->arrival()))
                   : metrics.next_token(seconds_since(last_token_));
      last_token_ = Clock::now();
      tokens_ += static_cast<int>(delta.tokens.size());
    }
    if (!delta.reasoning.empty()) outcome_.reasoning_end = tokens_;
    if (!delta.text.empty()) outcome_.text_end = tokens_;
    for (const ToolCallDelta& piece : delta.tool_calls) {
      open_calls_ += int{!piece.name.empty()} - int{piece.complete};
    }
    if (!relay_->task_.stream) return;
    relay_->post([&relay = *relay_, choice = choice_, delta] { relay.take_delta(choice, delta); });
  }

  void on_reply(const Reply& reply) {
    relay_->service_.metrics.reply(reply, seconds_since(relay_->exchange_->arrival()));
    outcome_.reply = reply;
    outcome_.cut_call = open_calls_ > 0;
    relay_->post([&relay = *relay_, choice = choice_, outcome = std::move(outcome_)]() mutable {
      relay.take_outcome(choice, std::move(outcome));
    });
  }

 private:
  std::shared_ptr<Relay> relay_;
  int choice_;
  Outcome outcome_;
  int tokens_ = 0;
  int open_calls_ = 0;
  Clock::time_point last_token_;
};

Relay::Relay(Service& service, std::shared_ptr<Exchange> exchange, Task task)
    : service_(service),
      exchange_(std::move(exchange)),
      task_(std::move(task)),
      unfinished_(task_.choices()) {}

void Relay::start() {
  exchange_->hold_places(task_.choices());
  outcomes_.resize(task_.choices());
  offload(&Relay::submit);
}

void Relay::keep_alive() {
  task_.writer->keep_alive();
  exchange_->write(task_.writer->take());
}

void Relay::cancel() {
  for (const Generation& generation : std::exchange(generations_, {})) generation.cancel();
}

void Relay::submit() {
  Request request = task_.request;
  // Before any of them starts, and the stream with it.
  for (const Prompt& prompt : task_.prompts) {
    request.prompt = prompt;
    if (!fits(request)) return;
  }
  for (int choice = 0; choice < task_.choices() && !exchange_->over(); ++choice) {
    request.prompt = task_.prompts[choice / task_.n];
    if (const auto seed = task_.request.sampling.seed) {
      request.sampling.seed = choice_seed(*seed, choice % task_.n);
    }
    const auto follower = std::make_shared<Follower>(shared_from_this(), choice);
    const Generation generation = service_.engine->submit(
        request, {[follower](const Delta& delta) { follower->on_delta(delta); },
                  [follower](const Reply& reply) { follower->on_reply(reply); },
                  [self = shared_from_this()](const auto& error) { self->post_failure(error); }});
    post([this, generation] { adopt(generation); });
  }
}

bool Relay::fits(const Request& request) {
  const Engine& engine = *service_.engine;
  try {
    validate(request, engine.model(), engine.info().options);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::context_overflow) throw;
  }
  const int tokens = static_cast<int>(request.prompt.tokens.size());
  const int context = engine.info().options.context;
  if (request.min_tokens >= context) {
    throw ApiError(400, "invalid_value",
                   concat("min_tokens must be below the context of ", context), "min_tokens");
  }
  const int max = tokens > context ? context : context - std::max(request.min_tokens, 1);
  post([this, tokens, max] {
    exchange_->note(concat("prompt=", tokens));
    if (task_.writer->streams_overflow()) open_stream();
    fail(task_.writer->overflow(tokens, max));
  });
  return false;
}

void Relay::answer_whole() {
  post([this, body = task_.writer->whole(outcomes_).dump()]() mutable {
    exchange_->respond({.body = std::move(body)});
  });
}

void Relay::offload(void (Relay::*work)()) {
  service_.transport.offload([self = shared_from_this(), work] {
    try {
      (*self.*work)();
    } catch (const std::exception&) {
      self->post_failure(std::current_exception());
    }
  });
}

void Relay::post_failure(const std::exception_ptr& failure) {
  post([this, failure] { fail(ApiError::from(failure, task_.field_names)); });
}

void Relay::adopt(const Generation& generation) {
  if (exchange_->over()) return generation.cancel();
  generations_.push_back(generation);
  open_stream();
}

void Relay::open_stream() {
  if (!task_.stream || std::exchange(stream_open_, true)) return;
  exchange_->begin_stream();
  task_.writer->begin(static_cast<int>(task_.prompts.front().tokens.size()));
  exchange_->write(task_.writer->take());
}

void Relay::take_delta(int choice, const Delta& delta) {
  if (exchange_->over()) return;
  open_stream();
  task_.writer->delta(choice, delta);
  exchange_->write(task_.writer->take());
}

void Relay::take_outcome(int choice, Outcome outcome) {
  if (exchange_->over()) return;
  outcomes_[choice] = std::move(outcome);
  const bool last = --unfinished_ == 0;
  if (last) note_totals();
  if (task_.stream) {
    open_stream();
    task_.writer->finish(choice, outcomes_[choice]);
    if (last) task_.writer->end(outcomes_);
    exchange_->write(task_.writer->take());
    if (last) exchange_->end_stream();
  } else if (last) {
    offload(&Relay::answer_whole);
  }
}

void Relay::fail(const ApiError& error) {
  cancel();
  if (exchange_->over()) return;
  if (!stream_open_) return exchange_->refuse(error);
  exchange_->note(error);
  task_.writer->fail(error);
  exchange_->write(task_.writer->take());
  exchange_->end_stream();
}

void Relay::note_totals() {
  const Usage usage = count_usage(outcomes_, task_.n);
  const Reply& first = outcomes_.front().reply;
  exchange_->note(concat(
      "prompt=", usage.prompt, " cached=", usage.cached, " generated=", usage.generated, " finish=",
      name_of(outcomes_.front().reason()), " prompt_ms=", std::lround(first.timings.prompt_ms),
      " tokens_per_second=", std::round(first.timings.predicted_per_second * 10) / 10));
  if (first.cache_miss) exchange_->note(concat("cache_miss=\"", to_string(*first.cache_miss), '"'));
}

}  // namespace weir::server
