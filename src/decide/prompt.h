#pragma once

#include <vector>

#include "checkpoint/decision.h"
#include "text/tokenizer.h"
#include "weir/decide.h"

namespace weir::decide {

/// One question, as a model is asked it.
struct Posed {
  Conversation conversation;
  std::vector<Token> rows;  ///< Of the head: one for each of `option_names`.
};

/// In the words that a decider was trained on, byte for byte. Both throw if the
/// model has too few labels for the options.
Posed pose(const DecisionRequest& request, const Question& question,
           const checkpoint::DecisionConfig& decider);

/// For a chat model, in the words of transformers' decision pipeline, so that the two agree.
Posed pose(const DecisionRequest& request, const Question& question,
           const text::Tokenizer& tokenizer);

/// The largest area that the decider saw in training.
int trained_image_pixels(const checkpoint::DecisionConfig& decider);

}  // namespace weir::decide
