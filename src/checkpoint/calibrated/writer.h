#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "checkpoint/calibrated/staging_folder.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors.h"
#include "weights/rotated_source.h"

namespace weir::checkpoint::calibrated {

/// Writes a quantised copy of a checkpoint, a matrix at a time and in any order.
/// The disk space is claimed at the start, so a full disk is found before the long work.
class Writer {
 public:
  /// `folder` must be absent or empty. `bits_of` gives 4 or 8 for each matrix.
  Writer(const Checkpoint& source, const std::filesystem::path& folder,
         const std::function<int(const TensorSpec&)>& bits_of);

  /// A matrix may come in several parts, from its first row on.
  void write(const TensorSpec& matrix, const RotatedRows& rows);

  /// Every matrix must have been written.
  void finish();

 private:
  void start_files(const std::function<int(const TensorSpec&)>& bits_of);
  void put_tensor(std::string_view file, const std::string& name, std::span<const std::byte> bytes);
  void put_text(std::string_view file, std::string_view text);

  const Checkpoint& source_;
  StagingFolder staging_;
  /// Where the rest of each tensor begins and ends in its file.
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> unwritten_;
};

}  // namespace weir::checkpoint::calibrated
