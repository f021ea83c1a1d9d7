#pragma once

#include "base/hash.h"
#include "model/decoder.h"

namespace weir::engine {

/// Stands for everything that decides the bytes of a page or a slot: every weight as the device
/// holds it, and what the decoder makes of a few tokens, which shows its settings, its arithmetic
/// and its layouts. It overwrites the first page and the first slot. `draft_head` may be null.
Hash fingerprint(model::Decoder& decoder, const model::Weights* draft_head);

}  // namespace weir::engine
