#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"

namespace weir::checkpoint {

/// Reads the tokenizer, the chat template and the generation settings of a model's folder.
TextAssets read_text_files(const std::filesystem::path& folder);

}  // namespace weir::checkpoint
