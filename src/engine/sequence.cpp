#include "engine/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace weir::engine {

Sequence::Sequence(Job job)
    : job_(std::move(job)), tokens_(job_.prompt), wanted_(job_.score_from.value_or(length()) - 1) {}

ops::Draw Sequence::draw_at(int position) {
  if (in_prompt(position))
    return {.logprobs = job_.logprobs.value_or(0), .forced = tokens_[position + 1]};
  return policy_.next();
}

void Sequence::take(std::span<const float> logits) {
  ++wanted_;
  job_.sink->on_logits(logits);
}

void Sequence::take(const ops::Drawn& drawn) {
  if (drawn.fault == ops::Drawn::Fault::non_finite_logit) {
    weir::fail(ErrorKind::internal, "the model gave a logit that is not finite at position ",
               wanted_, "; its weights may be damaged, so try --quant none, or download it again");
  }
  if (drawn.fault == ops::Drawn::Fault::nothing_allowed) {
    weir::fail(ErrorKind::invalid_argument,
               "the request's logit bias and constraints leave no token to choose");
  }
  if (in_prompt(wanted_++)) {
    job_.sink->on_prompt_token(drawn.choice);
  } else if (job_.max_tokens == 0) {
    finish(FinishReason::length);
  } else {
    append(drawn.choice);
  }
}

void Sequence::append(const ScoredToken& choice) {
  last_token_ = Clock::now();
  if (replied() == 0) first_token_ = last_token_;
  tokens_.push_back(choice.token);
  const bool ends = std::ranges::count(job_.end_tokens, choice.token) > 0;
  if (job_.sink->on_token(choice, ends) || ends) return finish(FinishReason::stop);
  if (replied() == job_.max_tokens) return finish(FinishReason::length);
  policy_.accept(choice.token);
  if (job_.guide) job_.guide->accept(choice.token);
}

void Sequence::start_clock() {
  if (!started_) started_ = Clock::now();
}

void Sequence::finish(FinishReason reason) {
  job_.sink->on_finish(reason, timings());
  done_ = true;
}

void Sequence::fail(std::exception_ptr failure) {
  if (!std::exchange(done_, true)) job_.sink->on_failure(std::move(failure));
}

Timings Sequence::timings() const {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const auto rate = [](int count, double ms) { return ms > 0 ? 1000 * count / ms : 0; };
  Timings timings{.predicted_n = replied()};
  if (!started_) return timings;
  timings.prompt_n = replied() > 0 ? length() - replied() : computed;
  timings.prompt_ms =
      Milliseconds((replied() > 0 ? first_token_ : Clock::now()) - *started_).count();
  timings.prompt_per_second = rate(timings.prompt_n, timings.prompt_ms);
  timings.predicted_ms = Milliseconds(last_token_ - first_token_).count();
  timings.predicted_per_second = rate(replied() - 1, timings.predicted_ms);
  return timings;
}

}  // namespace weir::engine
