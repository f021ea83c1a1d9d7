#include "weir/decide.h"

#include "api/gathering.h"
#include "api/model_parts.h"
#include "api/questions.h"
#include "checkpoint/decision.h"
#include "decide/answer.h"

namespace weir {

PendingDecision submit(Engine& engine, const DecisionRequest& request, DecisionListener listener) {
  const Model& model = engine.model();
  std::vector<engine::Job> jobs = api::make_jobs(request, model, engine.info().options);
  const checkpoint::DecisionConfig* decider = parts_of(model).checkpoint->decision();

  Decision blank{.model = model.info().name,
                 .temperature = request.temperature.value_or(decider ? decider->temperature : 1),
                 .calibrated = decider || request.temperature};
  for (const Question& question : request.questions) {
    blank.answers.push_back(decide::blank_answer(question));
  }
  const auto take = [](Decision& decision, std::size_t index, std::span<const float> logits) {
    decide::complete(decision.answers[index], logits, decision.temperature);
  };
  const auto conclude = [](Decision& decision) {
    if (decision.cancelled) decision.answers.clear();
  };
  return api::Gathering<Decision>::start(
      engine, std::move(jobs), {std::move(blank), take, conclude},
      {std::move(listener.on_decision), std::move(listener.on_failure)});
}

}  // namespace weir
