#pragma once

#include "checkpoint/config.h"
#include "checkpoint/safetensors/json.h"

namespace weir::checkpoint {

/// Reads transformers' config.json. An absent field takes transformers' default, except for the
/// sizes, which must be there.
Config read_config(const Json& file);

/// A DFlash drafter's settings are in "dflash_config" or beside it, depending on its age.
Json dflash_field(const Json& file, std::string_view key);
bool is_dflash(const Json& file);

/// The shape of its layers, which are Qwen3's.
Config read_dflash_body(const Json& file);

}  // namespace weir::checkpoint
