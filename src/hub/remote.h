#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/blob.h"
#include "hub/cache.h"
#include "hub/http.h"
#include "hub/id.h"

namespace weir::hub {

/// How a file that is cached already proves itself.
enum class Check { size, hash };

/// A model on the hub, and the work of copying it to the cache.
class Remote {
 public:
  Remote(Id id, const Settings& settings, const Observer& observer, Retry retry);

  std::string newest_commit();

  /// Makes the commit's snapshot whole, and only then the current one, so that a failed update
  /// leaves the old model in use. Returns the model's path.
  std::filesystem::path fetch(const std::string& commit, Check check);

 private:
  Listing list_files(const std::string& commit);
  void fetch_files(const std::string& commit, const Listing& listing,
                   const std::vector<std::string>& paths, Check check);
  void fetch_file(const std::string& commit, const std::string& path, const FileInfo& file,
                  Check check);
  void download(const std::string& commit, const std::string& path, const FileInfo& file);
  void announce(const std::string& commit, const Listing& listing,
                const std::vector<std::string>& paths) const;
  Progress progress(const char* verb, const std::string& path, const FileInfo& file) const;
  void notice(const std::string& message) const;

  Id id_;
  std::string endpoint_;
  Observer observer_;
  RepoCache cache_;
  HttpClient http_;
};

}  // namespace weir::hub
