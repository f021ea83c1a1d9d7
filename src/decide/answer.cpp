#include "decide/answer.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "decide/request.h"
#include "json/json.h"

namespace weir {
namespace {

using Kind = Question::Kind;

Json answer_json(const Answer& answer) {
  const std::string_view type = to_string(answer.kind);
  Json json = Json::object({{"type", type}});
  json.add(type, answer.kind == Kind::choice ? Json(answer.options[answer.best]) : answer.value);
  if (answer.kind == Kind::noul) return json;
  for (std::size_t i = 0; i < answer.options.size(); ++i) {
    json.member("probabilities").add(answer.options[i], answer.probabilities[i]);
    if (answer.kind != Kind::score) continue;
    json.member("legend").add(answer.options[i], Json::verbatim(answer.legend[i]));
  }
  json.add("confidence", answer.confidence);
  return json;
}

double confidence(const Answer& answer) {
  const std::vector<double>& p = answer.probabilities;
  const auto k = static_cast<double>(p.size());
  if (k == 1) return 1;
  if (answer.kind != Kind::score) return std::clamp((p[answer.best] - 1 / k) / (1 - 1 / k), 0., 1.);
  double spread = 0;
  double uniform_spread = 0;
  for (int level = 0; level < std::ssize(p); ++level) {
    spread += p[level] * std::abs(level - answer.best);
    uniform_spread += std::abs(level - (k - 1) / 2) / k;
  }
  return std::max(0.0, 1 - spread / uniform_spread);
}

}  // namespace

std::vector<double> decide::log_probabilities(std::span<const float> logits, double temperature) {
  const double largest = std::ranges::max(logits);
  std::vector<double> logs;
  logs.reserve(logits.size());
  double total = 0;
  for (const float logit : logits) {
    logs.push_back((logit - largest) / temperature);
    total += math::exp(logs.back());
  }
  for (double& value : logs) value -= math::log(total);
  return logs;
}

Answer decide::blank_answer(const Question& question) {
  Answer answer{.id = question.id, .kind = question.kind, .options = option_names(question)};
  if (question.kind != Kind::score) return answer;
  for (const auto& [key, description, legend] : question.options) {
    answer.legend.push_back(legend.empty() && description ? Json(description->text).dump()
                                                          : legend);
  }
  return answer;
}

void decide::complete(Answer& answer, std::span<const float> logits, double temperature) {
  answer.logits.assign(logits.begin(), logits.end());
  std::vector<double>& p = answer.probabilities = log_probabilities(logits, temperature);
  for (int i = 0; i < std::ssize(p); ++i) {
    p[i] = math::exp(p[i]);
    answer.value += i * p[i];
  }
  answer.best = static_cast<int>(std::ranges::max_element(p) - p.begin());
  answer.confidence = confidence(answer);
}

std::string to_json(const Decision& decision) {
  Json answers = Json::object();
  for (const Answer& answer : decision.answers) answers.add(answer.id, answer_json(answer));
  const Timings& timings = decision.timings;
  const Json usage =
      Json::object({{"input_tokens", timings.cache_n + timings.prompt_n}, {"output_tokens", 0}});
  const Json speeds =
      Json::object({{"cache_n", timings.cache_n},
                    {"prompt_n", timings.prompt_n},
                    {"prompt_ms", static_cast<float>(timings.prompt_ms)},
                    {"prompt_per_second", static_cast<float>(timings.prompt_per_second)}});
  const Json response = Json::object({{"model", decision.model},
                                      {"answers", answers},
                                      {"usage", usage},
                                      {"calibrated", decision.calibrated},
                                      {"temperature", decision.temperature},
                                      {"timings", speeds}});
  return response.dump();
}

}  // namespace weir
