// Fill in the middle: the prefix, then the suffix, and the model writes what goes between them.
#pragma once

#include "text/tokenizer.h"
#include "weir/model.h"

namespace weir::chat {

bool can_infill(const text::Tokenizer& tokenizer);

/// The tokenizer must be one that can.
Prompt infill_prompt(const Infill& gap, const text::Tokenizer& tokenizer);

}  // namespace weir::chat
