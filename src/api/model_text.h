// A checkpoint's text files, given meaning and held to its weights.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "text/tokenizer.h"

namespace weir::api {

/// Throws if the tokenizer cannot be that of these weights, and gives notice if it seems not to be.
text::Tokenizer make_tokenizer(const checkpoint::TextAssets& text, const checkpoint::Config& config,
                               const Observer& observer);

std::vector<Token> find_end_tokens(const checkpoint::TextAssets& text,
                                   const text::Tokenizer& tokenizer, checkpoint::Family family);

}  // namespace weir::api
