// What a GGUF's fields say about its model.
#pragma once

#include "checkpoint/drafter.h"
#include "checkpoint/gguf/container.h"

namespace weir::checkpoint::gguf {

/// Its `general.name`, or empty.
std::string read_name(const Contents& contents);

/// Leaves out an MTP block, and Llama 3's RoPE scaling, which is a tensor.
Config read_config(const Contents& contents);

/// Of a file whose architecture is "dflash": the shape of its layers, and the rest.
std::pair<Config, DflashConfig> read_dflash(const Contents& contents);

/// `rows` is the embedding's, which bounds the vocabulary.
TextAssets read_text(const Contents& contents, int rows);

bool is_adapter(const Contents& contents);

/// Whether the model has an indexer, and its file does not say how many tokens a block has.
bool lacks_block_size(const Contents& contents);

/// All but the table's shape, if the model has one.
std::optional<NgramConfig> read_ngram_config(const Contents& contents);

}  // namespace weir::checkpoint::gguf
