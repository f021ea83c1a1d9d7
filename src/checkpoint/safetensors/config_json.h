#pragma once

#include "checkpoint/config.h"
#include "checkpoint/safetensors/json.h"

namespace weir::checkpoint {

/// Reads transformers' config.json. An absent field takes transformers' default, except for the
/// sizes, which must be there.
Config read_config(const Json& file);

}  // namespace weir::checkpoint
