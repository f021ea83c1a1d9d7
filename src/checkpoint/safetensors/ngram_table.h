// An n-gram table, which safetensors hold in shards, beside the integers of its hash.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/json_file.h"
#include "checkpoint/safetensors/quantised.h"

namespace weir::checkpoint {

/// `text` is the text model's part of config.json, and `prefix` comes before "layers.".
std::vector<NgramConfig> read_ngram_configs(const Cursor& text, const StoredTensors& tensors,
                                            const std::string& prefix);

Source ngram_table(const StoredTensors& tensors, const Quantisation& quantisation,
                   const std::string& module, int columns);

}  // namespace weir::checkpoint
