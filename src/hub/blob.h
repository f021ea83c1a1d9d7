// A file's bytes on their way into the cache. They get their name only once their hash is right.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "hub/http.h"
#include "hub/listing.h"
#include "os/file.h"

namespace weir::hub {

/// Hears how many bytes are done.
using Progress = std::function<void(std::uint64_t)>;

/// Tells the observer, which must outlive it, of a task that covers one file.
Progress progress_of(const Observer& observer, std::string task, const FileInfo& info);

/// Whether the file holds exactly the bytes that `info` describes.
bool has_content(const File& file, const FileInfo& info, const Progress& progress);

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
  std::optional<std::uint64_t> end() const override { return end_; }
  void append(std::string_view bytes) override;
  void clear() override;

  /// Has the next request stop there, unless the bytes have to be sent from the start.
  void want_up_to(std::uint64_t end) { end_ = std::min(end, info_.size); }

  /// If the hash is right, gives the bytes the target's name. If not, drops them.
  [[nodiscard]] bool commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  FileInfo info_;
  Progress progress_;
  std::unique_ptr<Digest> digest_;
  std::uint64_t size_ = 0;
  std::uint64_t end_ = info_.size;
  Descriptor file_;
};

}  // namespace weir::hub
