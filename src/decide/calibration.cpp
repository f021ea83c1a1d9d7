#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/math.h"
#include "decide/answer.h"
#include "weir/decision_tasks.h"

namespace weir {
namespace {

using Kind = Question::Kind;

struct Sample {
  const Answer* answer;
  int expected;
};

using Samples = std::vector<Sample>;

Calibration measure(const Samples& samples, double temperature) {
  constexpr int bins = 10;
  const auto count = static_cast<double>(samples.size());
  Calibration calibration{temperature};
  std::array<double, bins> excess{};  // Of confidence over right answers.
  for (const auto& [answer, expected] : samples) {
    const std::vector<double> logs = decide::log_probabilities(answer->logits, temperature);
    calibration.log_loss -= logs[expected] / count;
    const double top = math::exp(logs[answer->best]);
    excess[std::min(static_cast<int>(top * bins), bins - 1)] += top - (answer->best == expected);
  }
  for (const double bin : excess) calibration.error += std::abs(bin) / count;
  return calibration;
}

/// The derivative of the log loss by 1 / temperature, in which the loss is convex.
double slope(const Samples& samples, double temperature) {
  double slope = 0;
  for (const auto& [answer, expected] : samples) {
    const std::vector<double> logs = decide::log_probabilities(answer->logits, temperature);
    for (std::size_t i = 0; i < logs.size(); ++i) {
      slope += math::exp(logs[i]) * (double{answer->logits[i]} - answer->logits[expected]);
    }
  }
  return slope;
}

std::optional<Calibration> fit(const Samples& samples) {
  double cold = 0.01;
  double hot = 100;
  if (!(slope(samples, cold) > 0 && slope(samples, hot) < 0)) return std::nullopt;
  while (hot > cold * (1 + 1e-9)) {
    const double middle = std::sqrt(cold * hot);
    (slope(samples, middle) > 0 ? cold : hot) = middle;
  }
  return measure(samples, hot);
}

std::optional<double> mean(const Samples& samples, Question::Kind kind, const auto& figure) {
  double sum = 0;
  int count = 0;
  for (const auto& [answer, expected] : samples) {
    if (answer->kind != kind) continue;
    sum += figure(*answer, expected);
    ++count;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

Samples pair_up(std::span<const DecisionTask> tasks, std::span<const Decision> decisions) {
  const auto require = [](bool holds) {
    if (!holds) fail(ErrorKind::invalid_argument, "the decisions do not answer the tasks");
  };
  require(!tasks.empty() && tasks.size() == decisions.size());
  Samples samples;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    require(tasks[i].expected.size() == decisions[i].answers.size());
    for (std::size_t j = 0; j < tasks[i].expected.size(); ++j) {
      const Sample sample{&decisions[i].answers[j], tasks[i].expected[j]};
      require(sample.expected >= 0 && sample.expected < std::ssize(sample.answer->logits));
      samples.push_back(sample);
    }
  }
  return samples;
}

}  // namespace

DecisionEvaluation evaluate(std::span<const DecisionTask> tasks,
                            std::span<const Decision> decisions) {
  const Samples samples = pair_up(tasks, decisions);
  return {
      .questions = static_cast<int>(samples.size()),
      .choice_accuracy = mean(samples, Kind::choice,
                              [](const Answer& answer, int key) { return answer.best == key; }),
      .noul_accuracy = mean(
          samples, Kind::noul,
          [](const Answer& answer, int truth) { return (answer.value >= 0.5) == (truth == 1); }),
      .score_error =
          mean(samples, Kind::score,
               [](const Answer& answer, int level) { return std::abs(answer.value - level); }),
      .used = measure(samples, decisions.front().temperature),
      .fitted = fit(samples),
  };
}

}  // namespace weir
