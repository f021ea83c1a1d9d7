#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/id.h"
#include "hub/inspector.h"
#include "hub/transfer.h"

namespace weir::hub {

/// One commit of a repository on the hub, and the work of copying its files to the cache.
class Remote {
 public:
  /// Reads the commit's listing. An empty `commit` is the newest of the id's revision.
  Remote(Id id, std::string commit, const Settings& settings, const Observer& observer,
         Retry retry);

  const Listing& listing() const { return listing_; }
  const std::string& commit() const { return commit_; }

  /// Puts the hub's files in the snapshot, in place of any that are there.
  void fetch(const std::vector<std::string>& paths, const Observer& observer);

  /// A file where it will lie, for reading its header.
  std::shared_ptr<const File> preview(const std::string& path);

  /// Makes the commit that of the id's revision. Until then, a failed update leaves the old in use.
  void adopt();

 private:
  Address address(const std::string& path) const;
  void announce(const std::vector<std::string>& paths, const Observer& observer) const;
  void fetch_file(HttpClient& http, const std::string& path, const Observer& observer);

  Id id_;
  Settings settings_;
  RepoCache cache_;
  std::shared_ptr<HttpClient> http_;  ///< It has no observer, as it outlives the caller's.
  std::string commit_;
  Listing listing_;
};

}  // namespace weir::hub
