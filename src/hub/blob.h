// A file's bytes on their way into the cache. They get their name only once their hash is right.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "hub/http.h"
#include "hub/listing.h"

namespace weir::hub {

/// Hears how many bytes are done.
using Progress = std::function<void(std::uint64_t)>;

/// Whether `path` holds exactly the bytes that `info` describes.
bool has_content(const std::filesystem::path& path, const FileInfo& info, const Progress& progress);

class Digest;

/// TARGET.incomplete, which outlives a failure so that the next try resumes it.
/// The caller holds the blob's lock.
class PartialBlob final : public Sink {
 public:
  PartialBlob(const std::filesystem::path& target, FileInfo info, Progress progress);
  ~PartialBlob() override;

  /// How much of the file an earlier try has left to resume from.
  static std::uint64_t bytes_kept(const std::filesystem::path& target, const FileInfo& info);

  std::uint64_t size() const override { return size_; }
  std::optional<std::uint64_t> length() const override { return info_.size; }
  void append(std::string_view bytes) override;
  void clear() override;

  /// If the hash is right, gives the bytes the target's name. If not, drops them.
  [[nodiscard]] bool commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  FileInfo info_;
  Progress progress_;
  std::unique_ptr<Digest> digest_;
  std::uint64_t size_ = 0;
  int descriptor_ = -1;
};

}  // namespace weir::hub
