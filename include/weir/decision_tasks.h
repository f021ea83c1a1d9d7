// Labelled decisions: how often a model is right, and the temperature that makes it say so.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "weir/decide.h"

namespace weir {

struct DecisionTask {
  DecisionRequest request;
  std::vector<int> expected;  ///< For each question, an index into its answer's options.
};

/// Reads one line of a JSON Lines file: {"state", "question", "expected"} as in JevBench, or
/// {"request", "expected": {ID: ...}}. What is expected is a choice's key, a level's number, or
/// "yes", "no", true or false. Throws as `read_decision_request` does.
DecisionTask read_decision_task(std::string_view json);

/// How well probabilities match what came true.
struct Calibration {
  double temperature = 1;
  double log_loss = 0;  ///< The mean of -log P(expected), in nats.
  double error = 0;     ///< The expected calibration error of the likeliest option, over ten bins.
};

struct DecisionEvaluation {
  int questions = 0;
  // Each is unset if there was no question of its kind.
  std::optional<double> choice_accuracy;
  std::optional<double> noul_accuracy;
  std::optional<double> score_error;  ///< The mean distance of `score` from the expected level.
  Calibration used;
  /// At the temperature of least log loss. Unset if none is within 0.01 to 100: the answers are all
  /// right, or no better than guesses.
  std::optional<Calibration> fitted;
};

/// `decisions` answer the `tasks`, at one temperature. There is at least one.
DecisionEvaluation evaluate(std::span<const DecisionTask> tasks,
                            std::span<const Decision> decisions);

}  // namespace weir
