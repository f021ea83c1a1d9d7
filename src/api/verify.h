// What is checked of a decider before it answers, besides the shapes of its tensors.
#pragma once

#include "weir/model.h"

namespace weir::api {

/// Throws if a file's hash is not the one in the model's manifest, and gives notice of a tokenizer
/// that disagrees with the answer codes. It reads every file, on up to `threads` threads.
void verify_decider(const Model& model, int threads, const Observer& observer);

}  // namespace weir::api
