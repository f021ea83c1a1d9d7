#include "weir/decide.h"

#include <chrono>
#include <deque>

#include "api/engine_parts.h"
#include "api/model_parts.h"
#include "api/pending.h"
#include "api/questions.h"
#include "checkpoint/decision.h"
#include "decide/answer.h"

namespace weir {

/// Gathers the questions' answers. Once they are submitted, only the engine's thread changes it.
struct PendingDecision::State {
  using Clock = std::chrono::steady_clock;

  class QuestionSink final : public engine::Sink {
   public:
    QuestionSink(State& state, std::size_t index) : state_(state), index_(index) {}

    void on_logits(std::span<const float> logits) override {
      decide::complete(state_.decision.answers[index_], logits, state_.decision.temperature);
    }

    void on_finish(const engine::Outcome& outcome) override {
      Decision& decision = state_.decision;
      decision.cancelled |= outcome.reason == FinishReason::cancelled;
      decision.timings.cache_n += outcome.timings.cache_n;
      decision.timings.prompt_n += outcome.timings.prompt_n;
      decision.timings.reread_n += outcome.timings.reread_n;
      state_.end_one();
    }

    void on_failure(std::exception_ptr failure) noexcept override {
      if (!state_.failure) state_.failure = std::move(failure);
      state_.cancel();
      state_.end_one();
    }

   private:
    State& state_;
    std::size_t index_;
  };

  explicit State(DecisionListener listener)
      : result(std::move(listener.on_decision), std::move(listener.on_failure)) {}

  void cancel() noexcept {
    for (QuestionSink& sink : sinks) sink.cancelled = true;
  }

  void end_one() noexcept {
    if (++ended < sinks.size()) return;
    Timings& timings = decision.timings;
    timings.prompt_ms = std::chrono::duration<double, std::milli>(Clock::now() - began).count();
    timings.prompt_per_second = 1000 * timings.prompt_n / timings.prompt_ms;
    if (decision.cancelled) decision.answers.clear();
    if (failure) return result.reject(failure);
    try {
      result.resolve(std::move(decision));
    } catch (...) {
      result.reject(std::current_exception());
    }
  }

  Decision decision;
  std::deque<QuestionSink> sinks;
  std::size_t ended = 0;
  std::exception_ptr failure;
  const Clock::time_point began = Clock::now();
  api::Pending<Decision> result;
};

void PendingDecision::cancel() const noexcept { state_->cancel(); }

Decision PendingDecision::wait() const { return state_->result.wait(); }

PendingDecision submit(Engine& engine, const DecisionRequest& request, DecisionListener listener) {
  const Model& model = engine.model();
  std::vector<engine::Job> jobs = api::make_jobs(request, model, engine.info().options);
  const checkpoint::DecisionConfig* decider = parts_of(model).checkpoint->decision();

  const auto state = std::make_shared<PendingDecision::State>(std::move(listener));
  state->decision = {
      .model = model.info().name,
      .temperature = request.temperature.value_or(decider ? decider->temperature : 1),
      .calibrated = decider || request.temperature};
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    state->decision.answers.push_back(decide::blank_answer(request.questions[i]));
    jobs[i].sink = {state, &state->sinks.emplace_back(*state, i)};
  }
  parts_of(engine).worker.submit(std::move(jobs));
  return PendingDecision(state);
}

}  // namespace weir
