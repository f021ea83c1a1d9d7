#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "checkpoint/json_file.h"

namespace weir::checkpoint {

/// From an object such as tokenizer_config.json's "added_tokens_decoder", which may be absent.
std::vector<ListedToken> read_listed_tokens(const Cursor& by_id);

/// Reads the tokenizer, the chat template and the generation settings of a model's folder.
TextAssets read_text_files(const std::filesystem::path& folder);

/// The defaults in an object that is shaped like generation_config.json.
Sampling read_sampling(const Cursor& generation);

/// From an array of objects with a role and a content, and from one of strings. Both may be absent.
std::vector<Message> read_messages(const Cursor& array);
std::vector<std::string> read_stop_strings(const Cursor& array);

}  // namespace weir::checkpoint
