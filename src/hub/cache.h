// The layout that `huggingface_hub` gives its cache:
//
//   models--OWNER--NAME/refs/REVISION           the commit in use, for "main" or another name
//   models--OWNER--NAME/trees/COMMIT.json       that commit's listing
//   models--OWNER--NAME/snapshots/COMMIT/PATH   a link to a blob, or the blob itself
//   models--OWNER--NAME/blobs/HASH
//   .locks/models--OWNER--NAME/HASH.lock        locked while a blob is written
//
// Weir adds models--OWNER--NAME/set-aside/, for files that it replaced and may not delete.
//
// A failure to write throws std::filesystem::filesystem_error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hub/listing.h"
#include "os/descriptor.h"

namespace weir::hub {

/// One repository's part of the cache.
class RepoCache {
 public:
  RepoCache(std::filesystem::path root, std::string repo);

  /// Every model repository under `root`.
  static std::vector<RepoCache> all(const std::filesystem::path& root);

  const std::string& repo() const { return repo_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const FileInfo& file) const;
  std::filesystem::path lock_file(const FileInfo& file) const;

  std::vector<std::string> revisions() const;
  std::optional<std::string> commit_of(const std::string& revision) const;
  std::optional<Listing> saved_listing(const std::string& commit) const;
  /// What is in a snapshot, with the hashes that its links give away.
  Listing files_present(const std::string& commit) const;
  /// Whether `huggingface_hub` has asked for this file and noted that there is none.
  bool is_known_absent(const std::string& commit, const std::string& path) const;

  /// Makes the folders, as the other writers need.
  void create() const;
  void set_commit(const std::string& revision, const std::string& commit) const;
  void save_listing(const std::string& commit, const Listing& listing) const;
  /// Puts a whole blob in a snapshot. The caller holds its lock.
  void link(const std::string& commit, const std::string& path, const FileInfo& file) const;
  /// Moves a file out of the way, under a name that ends in that of `path`. Returns where it went.
  std::filesystem::path set_aside(const std::filesystem::path& file, const std::string& path) const;

 private:
  std::filesystem::path root_;
  std::string repo_;
  std::filesystem::path folder_;
};

/// Excludes other processes and threads until the result is destroyed, or its process dies.
[[nodiscard]] Descriptor hold_lock(const std::filesystem::path& path,
                                   const std::function<void()>& before_waiting);

/// Whether `path` leads to a regular file of that size.
bool has_size(const std::filesystem::path& path, std::uint64_t size);

[[noreturn]] void throw_errno(const std::filesystem::path& path);

}  // namespace weir::hub
