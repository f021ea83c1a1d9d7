#pragma once

#include "checkpoint/config.h"
#include "checkpoint/json_file.h"

namespace weir::checkpoint {

/// Reads transformers' config.json. An absent field takes transformers' default, except for the
/// sizes, which must be there.
Config read_config(const Cursor& file);

/// A DFlash drafter's settings are in "dflash_config" or beside it, depending on its age.
Cursor dflash_field(const Cursor& file, std::string_view key);
bool is_dflash(const Cursor& file);

/// The shape of its layers, which are Qwen3's.
Config read_dflash_body(const Cursor& file);

}  // namespace weir::checkpoint
