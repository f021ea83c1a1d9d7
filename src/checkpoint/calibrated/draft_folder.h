#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace weir::checkpoint::calibrated {

/// A folder that is written as NAME.weir-partial, and takes its name only when it is whole. A
/// failure removes it, and what a killed process left is cleared by the next attempt.
class DraftFolder {
 public:
  /// Throws if something other than an empty folder is there, or another process is writing it.
  explicit DraftFolder(const std::filesystem::path& folder);
  ~DraftFolder();
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;

  /// Writes `bytes` at `offset` of a file, and claims the disk for `reserve` more after them.
  void put(std::string_view file, std::uint64_t offset, std::span<const std::byte> bytes,
           std::uint64_t reserve = 0) const;

  void commit();

 private:
  std::filesystem::path folder_;
  std::filesystem::path draft_;
  int lock_ = -1;
  bool committed_ = false;
};

}  // namespace weir::checkpoint::calibrated
