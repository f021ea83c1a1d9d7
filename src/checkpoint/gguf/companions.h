// The files that go with a model's GGUF: where they lie, and whether they are its own.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "os/model_files.h"

namespace weir::checkpoint::gguf {

/// The model's folder, and the one above if that is named after the model's quantisation.
std::vector<std::filesystem::path> companion_folders(const std::filesystem::path& model);

/// Whether two values of `general.name` agree, but for case, spaces and punctuation.
bool is_same_name(std::string_view one, std::string_view other);

/// Whether both give a size, as "Qwen3.5 2B" does, and those differ.
bool names_another_size(std::string_view one, std::string_view other);

/// Gives notice of a companion that has the model's shape, unless it has its name too.
void note_other_name(const std::filesystem::path& companion, std::string_view name,
                     const Config& model, ModelFiles& files);

}  // namespace weir::checkpoint::gguf
