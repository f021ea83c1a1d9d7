#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/selection.h"

namespace weir::hub {

/// A model's files at one commit, as far as the cache alone can tell.
struct Snapshot {
  /// Nothing unless the cache knows the id's revision, and which of its files the id means.
  static std::optional<Snapshot> find(const RepoCache& cache, const Id& id);

  std::filesystem::path path() const {
    return selection.entry.empty() ? folder : folder / selection.entry;
  }

  /// Whether every file of weights that the model needs is there, in whatever condition.
  bool has_weights() const;

  std::string commit;
  std::filesystem::path folder;
  Listing listing;
  Selection selection;  ///< With the shards among the essential files.
  /// Not every version of `huggingface_hub` saves a listing. Without one, these are the files that
  /// would change a model's replies, and that the repository may or may not have.
  std::vector<std::string> doubtful;
};

}  // namespace weir::hub
