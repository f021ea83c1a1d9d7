#include "engine/sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "engine/speculation/round.h"

namespace weir::engine {

namespace {

/// Times zero, only a finite value gives zero. The compiler vectorises runs of a fixed length.
bool are_finite(std::span<const float> values) {
  std::array<float, 16> sums{};
  for (; values.size() >= sums.size(); values = values.subspan(sums.size())) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += values[i] * 0;
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  return std::ranges::all_of(values, is_finite) && std::ranges::all_of(sums, is_finite);
}

int first_wanted_by(const Job& job) {
  const int length = static_cast<int>(job.prompt.size());
  const Overloaded predicted{[&](const Generate& goal) { return goal.score_from.value_or(length); },
                             [&](const Logits& goal) { return goal.first; },
                             [&](const Labels&) { return length; },
                             [&](const Hidden& goal) { return goal.first + 1; }};
  return std::visit(predicted, job.goal) - 1;
}

}  // namespace

std::exception_ptr report(Sink& sink, const Outcome& outcome) noexcept {
  try {
    sink.on_finish(outcome);
    return nullptr;
  } catch (...) {
    sink.on_failure(std::current_exception());
    return std::current_exception();
  }
}

Sequence::Sequence(Job job, std::vector<Token> keys)
    : job_(std::move(job)),
      tokens_(job_.prompt),
      keys_(std::move(keys)),
      wanted_(first_wanted_by(job_)) {
  if (const Generate* goal = generation()) processor_.emplace(*goal, job_.prompt);
}

Phase Sequence::phase() const {
  if (done()) return Phase::finished;
  if (lease_.pages.empty()) return Phase::waiting;
  if (lease_.admission) return Phase::restoring;
  if (awaits_images_) return Phase::encoding;
  if (mask_.valid()) return Phase::masking;
  return replied() > 0 && uncomputed() == 1 ? Phase::decode : Phase::prefill;
}

ops::SamplingParams Sequence::sampling_at(int position) {
  if (!in_prompt(position)) return processor_->next();
  return {.logprobs = generation()->logprobs.value_or(0), .forced = tokens_[position + 1]};
}

bool Sequence::is_end(Token token) const {
  return std::ranges::count(generation()->end_tokens, token) > 0;
}

bool Sequence::overrules(const ops::Sample& sample) {
  const Token token = sample.choice.token;
  return !in_prompt(wanted_) && generation()->guide && is_end(token) &&
         generation()->guide->overrules_end(token);
}

void Sequence::take(std::span<const float> logits) {
  if (!are_finite(logits)) fail_not_finite();
  const bool is_last = !in_prompt(wanted_++);
  // The logits after the whole prompt predict none of it.
  if (!is_last || !std::holds_alternative<Logits>(job_.goal)) job_.sink->on_logits(logits);
  if (is_last) finish(FinishReason::length);
}

void Sequence::fail_not_finite() const {
  weir::fail(ErrorKind::internal, "the model gave a logit that is not finite at position ", wanted_,
             "; its weights may be damaged, so try --quant none, or download it again");
}

void Sequence::take(const ops::Sample& sample) {
  if (sample.fault == ops::Sample::Fault::non_finite_logit) fail_not_finite();
  if (sample.fault == ops::Sample::Fault::nothing_allowed) {
    weir::fail(ErrorKind::invalid_argument,
               "the request's logit bias and constraints leave no token to choose");
  }
  if (in_prompt(wanted_++)) {
    job_.sink->on_prompt_token(sample.choice);
  } else if (generation()->max_tokens == 0) {
    finish(FinishReason::length);
  } else {
    append(sample.choice);
  }
}

void Sequence::append(const ScoredToken& choice) {
  last_token_ = Clock::now();
  if (replied() == 0) first_token_ = last_token_;
  tokens_.push_back(choice.token);
  keys_.push_back(choice.token);
  const bool ends = is_end(choice.token);
  is_cut_ = job_.sink->on_token(choice, ends);
  if (is_cut_ || ends) return finish(FinishReason::stop);
  held_from_ = job_.sink->holds_back() ? held_from_.value_or(length() - 1) : std::optional<int>();
  if (replied() == generation()->max_tokens) return finish(FinishReason::length);
  processor_->accept(choice.token);
  if (generation()->guide) generation()->guide->accept(choice.token);
}

void Sequence::open_round(std::span<const Token> drafts) {
  accepted_ += count_accepted(drafts_, chosen());
  // A round ends where a tool call opens, since the cache may want the state just before that.
  drafts_.assign(drafts.begin(), std::ranges::find(drafts, generation()->call_token.value_or(-1)));
  drafted_ += static_cast<int>(drafts_.size());
  round_start_ = length();
}

void Sequence::follow(std::span<const Token> tokens) {
  const auto gained = tokens.subspan(tokens_.size());
  tokens_.insert(tokens_.end(), gained.begin(), gained.end());
  keys_.insert(keys_.end(), gained.begin(), gained.end());
  wanted_ = length() - 1;
}

void Sequence::collect_mask(std::chrono::milliseconds patience) {
  if (mask_.wait_for(patience) == std::future_status::ready) mask_.get();
}

bool Sequence::start(const Reuse& reuse) {
  const bool is_new = !reuse_;
  if (is_new) reuse_ = reuse;
  if (reuse.miss && reuse.miss->cause == CacheMiss::Cause::preempted) reuse_->miss = reuse.miss;
  return is_new;
}

void Sequence::finish(FinishReason reason) {
  if (done()) return;
  const Guide* guide = generation() ? generation()->guide.get() : nullptr;
  outcome_ = {reason, timings(), reuse_ ? reuse_->miss : std::nullopt,
              guide ? guide->reasoning_closed() : std::nullopt};
}

void Sequence::fail(std::exception_ptr failure) {
  if (!done()) failure_ = std::move(failure);
}

void Sequence::report() noexcept {
  if (!outcome_) return job_.sink->on_failure(failure_);
  outcome_->timings.reread_n = lease_.reread;  // Its last step has been counted only now.
  failure_ = engine::report(*job_.sink, *outcome_);
}

Timings Sequence::timings() const {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const auto rate = [](int count, double ms) { return ms > 0 ? 1000 * count / ms : 0; };
  Timings timings{.predicted_n = replied(),
                  .draft_n = drafted_,
                  .draft_n_accepted = accepted_ + count_accepted(drafts_, chosen())};
  if (!reuse_) return timings;
  timings.cache_n = reuse_->tokens;
  const int prefilled = in_prompt(wanted_ - 1) ? lease_.computed : length() - replied();
  timings.prompt_n = std::max(prefilled - timings.cache_n, 0);
  timings.prompt_ms =
      Milliseconds((replied() > 0 ? first_token_ : Clock::now()) - reuse_->began).count();
  timings.prompt_per_second = rate(timings.prompt_n, timings.prompt_ms);
  timings.predicted_ms = Milliseconds(last_token_ - first_token_).count();
  timings.predicted_per_second = rate(replied() - 1, timings.predicted_ms);
  return timings;
}

}  // namespace weir::engine
