#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/drafter.h"

namespace weir::checkpoint::gguf {

/// Opens a GGUF file, or any part of a split one. A file of no tensors opens for its tokenizer,
/// and throws when a tensor is asked for.
std::unique_ptr<Checkpoint> open(const std::filesystem::path& path, ModelFiles& files);

/// Nothing unless the file is a DFlash drafter, or an MTP head without its model.
std::optional<DraftHead> open_drafter(const std::filesystem::path& path, ModelFiles& files);

/// The GGUF of the one model in a folder; empty if there is none. Throws if there are several.
std::filesystem::path find_in(const std::filesystem::path& folder);

}  // namespace weir::checkpoint::gguf
