#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.h"

namespace weir::checkpoint::calibrated {

/// Where the files of a folder are written until all are whole: inside that folder if it exists,
/// which may be a mount point, and otherwise beside it. A journal names each file before it is
/// made, so a failure, or the next attempt after a kill, removes those files and no others.
class StagingFolder {
 public:
  /// Throws if the folder holds anything but hidden files, or another process is writing it.
  explicit StagingFolder(const std::filesystem::path& folder);
  ~StagingFolder();

  /// Writes `bytes` at `offset` of a file, and claims the disk for `reserve` more after them.
  void put(std::string_view file, std::uint64_t offset, std::span<const std::byte> bytes,
           std::uint64_t reserve = 0);

  /// Moves the files to the folder, in the order in which they were begun.
  void commit();

 private:
  std::filesystem::path folder_;
  std::filesystem::path staging_;
  std::vector<std::string> files_;
  Descriptor journal_;  ///< Locked while this process lives.
};

}  // namespace weir::checkpoint::calibrated
