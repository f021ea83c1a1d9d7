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
    : reader_(parts_of(model).tokenizer, request),
      on_delta_(std::move(listener.on_delta)),
      scored_(request.logprobs.has_value()),
      result_(std::move(listener.on_reply), std::move(listener.on_failure)) {}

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
  reply_.cut_call = calls_begun_ > std::ssize(reply_.tool_calls);
  reply_.timings = outcome.timings;
  reply_.cache_miss = outcome.cache_miss;
  reply_.reasoning_closed = outcome.reasoning_closed;
  on_delta_ = nullptr;
  result_.resolve(std::move(reply_));
}

void Generation::State::on_failure(std::exception_ptr failure) noexcept {
  on_delta_ = nullptr;
  result_.reject(std::move(failure));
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
  const int drawn = static_cast<int>(reply_.tokens.size());
  if (!delta.reasoning.empty()) reply_.reasoning_end = drawn;
  if (!delta.text.empty()) reply_.text_end = drawn;
  if (!delta.tool_calls.empty()) calls_begun_ = delta.tool_calls.back().index + 1;
  if (on_delta_) on_delta_(delta);
}

void Generation::cancel() const noexcept { state_->cancelled = true; }

Reply Generation::wait() const { return state_->wait(); }

}  // namespace weir
