#pragma once

#include <memory>
#include <vector>

#include "api/sampling_defaults.h"
#include "chat/constraints.h"
#include "chat/prompter.h"
#include "checkpoint/checkpoint.h"
#include "text/tokenizer.h"
#include "weir/model.h"

namespace weir {

struct Model::Parts {
  ModelInfo info;
  std::unique_ptr<const checkpoint::Checkpoint> checkpoint;
  bool is_random;
  text::Tokenizer tokenizer;
  chat::Prompter prompter;
  std::vector<Token> end_tokens;
  chat::Constraints constraints;
  api::SamplingDefaults sampling;
};

}  // namespace weir
