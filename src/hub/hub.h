// Models from the Hugging Face hub, kept in the cache that `huggingface_hub` uses.
//
// An id is "OWNER/NAME", or "OWNER/NAME:QUANT" for one GGUF file of a repository. A model's path
// is its snapshot folder, or for GGUF the file (the first, if it is split).
//
// Errors: `invalid_argument` for a malformed id, `hub_refused` for HTTP 401, 403 and 404,
// `bad_model` if the repository holds nothing that fits, `resources` if the cache cannot be
// written, and `network` otherwise, which includes a model that offline mode cannot fetch.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "weir/hub.h"
#include "weir/observer.h"

namespace weir::hub {

/// Whether `name` is spelt like an id. So is many a relative path, so look on the disk first.
bool is_id(std::string_view name);

/// The model's path, downloading what is missing. A whole cached model takes no network access,
/// and no right to write.
std::filesystem::path resolve(std::string_view name, const Observer& observer = {});

/// The path of the model's newest revision. Cached files are checked by hash, and mended.
std::filesystem::path pull(std::string_view name, const Observer& observer = {});

/// The models that would start without a network, sorted by id.
std::vector<CachedModel> list();

}  // namespace weir::hub
