#pragma once

#include <span>
#include <vector>

#include "weir/decide.h"

namespace weir::decide {

/// The log of softmax(logits / temperature), for finite logits and any positive temperature.
std::vector<double> log_probabilities(std::span<const float> logits, double temperature);

/// The parts of an answer that the model has no say in.
Answer blank_answer(const Question& question);

/// Fills in the rest, by the contract's formulas.
void complete(Answer& answer, std::span<const float> logits, double temperature);

}  // namespace weir::decide
