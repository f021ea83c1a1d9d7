// Models from the Hugging Face hub, kept in the cache that `huggingface_hub` uses.
//
// An id is any spelling that `parse_id` takes. A model's path is its snapshot folder, or for GGUF
// the file (the first, if it is split).
//
// Errors: `invalid_argument` for a malformed id, `hub_refused` for HTTP 401, 403 and 404,
// `bad_model` if the repository holds nothing that fits, `resources` if the cache cannot be
// written, and `network` otherwise, which includes a model that offline mode cannot fetch.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/file.h"
#include "weir/hub.h"
#include "weir/observer.h"

namespace weir::hub {

/// Where a model is, or will be. Its small files are there.
struct Location {
  std::filesystem::path path;
  /// The weights that are still on the hub, whose headers can be read.
  std::vector<std::shared_ptr<const File>> remote;
  /// Brings those. Empty if there is nothing left to do.
  std::function<void(const Observer&)> download;
};

/// The id that a name stands for, if it is no path: itself, or for a bare NAME that of the one
/// downloaded model which has it. Throws if several do.
std::optional<std::string> find_id(std::string_view name);

/// The cached revision, if there is one. A whole cached model takes no network access, and no right
/// to write. Settings that the user has edited stay. If `offline`, the hub is never asked.
Location locate(std::string_view id, const Observer& observer = {}, bool offline = false);

/// The newest revision. Every cached file is hashed, and replaced unless it is the hub's.
Location locate_newest(std::string_view id, const Observer& observer = {});

/// The models that have all their files, sorted by id. None is hashed.
std::vector<CachedModel> list();

/// As weir::remove_model.
std::uint64_t remove(std::string_view name,
                     const std::function<void(const std::string&, std::uint64_t)>& confirm);

}  // namespace weir::hub
