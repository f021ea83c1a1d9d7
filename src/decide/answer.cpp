#include "decide/answer.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/math.h"
#include "base/utf8.h"
#include "decide/request.h"
#include "jinja/printing.h"

namespace weir {
namespace {

using Kind = Question::Kind;

std::string json_string(std::string_view text) {
  std::string out = "\"";
  jinja::escape_json(out, replace_invalid(text));
  return out + '"';
}

/// `value(i)` is the JSON of the ith key's value.
std::string json_object(const std::vector<std::string>& keys, const auto& value) {
  std::string out = "{";
  for (std::size_t i = 0; i < keys.size(); ++i) {
    out += concat(i > 0 ? "," : "", json_string(keys[i]), ':', value(i));
  }
  return out + '}';
}

std::string json_answer(const Answer& answer) {
  std::string out =
      concat(R"({"type":")", to_string(answer.kind), R"(",")", to_string(answer.kind), "\":");
  out +=
      answer.kind == Kind::choice ? json_string(answer.options[answer.best]) : concat(answer.value);
  if (answer.kind == Kind::noul) return out + '}';
  out += ",\"probabilities\":" +
         json_object(answer.options, [&](std::size_t i) { return answer.probabilities[i]; });
  if (answer.kind == Kind::score) {
    out += ",\"legend\":" +
           json_object(answer.options, [&](std::size_t i) { return answer.legend[i]; });
  }
  return out + concat(",\"confidence\":", answer.confidence, '}');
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
    answer.legend.push_back(legend.empty() && description ? json_string(description->text)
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
  std::vector<std::string> ids;
  ids.reserve(decision.answers.size());
  for (const Answer& answer : decision.answers) ids.push_back(answer.id);
  const Timings& timings = decision.timings;
  return concat("{\"model\":", json_string(decision.model), ",\"answers\":",
                json_object(ids, [&](std::size_t i) { return json_answer(decision.answers[i]); }),
                R"(,"usage":{"input_tokens":)", timings.cache_n + timings.prompt_n,
                R"(,"output_tokens":0},"calibrated":)", decision.calibrated ? "true" : "false",
                ",\"temperature\":", decision.temperature, R"(,"timings":{"cache_n":)",
                timings.cache_n, ",\"prompt_n\":", timings.prompt_n,
                ",\"prompt_ms\":", static_cast<float>(timings.prompt_ms),
                ",\"prompt_per_second\":", static_cast<float>(timings.prompt_per_second), "}}");
}

}  // namespace weir
