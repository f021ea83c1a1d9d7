// What a GGUF's fields say about its model.
#pragma once

#include "checkpoint/drafter.h"
#include "checkpoint/gguf/container.h"

namespace weir::checkpoint::gguf {

/// Leaves out an MTP block, and Llama 3's RoPE scaling, which is a tensor.
Config read_config(const Contents& contents);

/// Of a file whose architecture is "dflash": the shape of its layers, and the rest.
std::pair<Config, DflashConfig> read_dflash(const Contents& contents);

TextAssets read_text(const Contents& contents);

}  // namespace weir::checkpoint::gguf
