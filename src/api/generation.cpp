#include "api/generation.h"

#include <utility>

#include "api/model_parts.h"

namespace weir {
namespace {

template <class T>
void extend(std::vector<T>& whole, const std::vector<T>& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

}  // namespace

Generation::State::State(const Model& model, const Request& request, Listener listener)
    : reader_(model.parts().tokenizer, request),
      listener_(std::move(listener)),
      scored_(request.logprobs.has_value()) {}

void Generation::State::on_prompt_token(const ScoredToken& token) {
  delta_.prompt_logprobs.push_back(token);
}

bool Generation::State::on_token(const ScoredToken& token, bool ends) {
  delta_.tokens.push_back(token.token);
  if (scored_) delta_.logprobs.push_back(token);
  const bool stopped = !ends && reader_.read(token.token, delta_);
  publish();
  return stopped;
}

void Generation::State::on_finish(const engine::Outcome& outcome) {
  reply_.finish_reason = reader_.finish(outcome.reason, delta_);
  publish();
  reply_.stop_string = reader_.stop_string();
  reply_.tool_calls = reader_.tool_calls();
  reply_.timings = outcome.timings;
  reply_.cache_miss = outcome.cache_miss;
  if (listener_.on_reply) listener_.on_reply(reply_);
  listener_ = {};  // It may hold this generation.
  promise_.set_value(std::move(reply_));
}

void Generation::State::on_failure(std::exception_ptr failure) noexcept {
  try {
    if (listener_.on_failure) listener_.on_failure(failure);
  } catch (...) {
    // The first failure is the one to report.
  }
  listener_ = {};
  promise_.set_exception(std::move(failure));
}

void Generation::State::publish() {
  const Delta delta = std::exchange(delta_, {});
  if (delta.tokens.empty() && delta.text.empty() && delta.reasoning.empty() &&
      delta.tool_calls.empty() && delta.prompt_logprobs.empty()) {
    return;
  }
  reply_.reasoning += delta.reasoning;
  reply_.text += delta.text;
  extend(reply_.tokens, delta.tokens);
  extend(reply_.logprobs, delta.logprobs);
  extend(reply_.prompt_logprobs, delta.prompt_logprobs);
  if (listener_.on_delta) listener_.on_delta(delta);
}

void Generation::cancel() const noexcept { state_->cancelled = true; }

Reply Generation::wait() const { return state_->wait(); }

}  // namespace weir
