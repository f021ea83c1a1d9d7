// Whether the files in the cache are still the hub's.
#pragma once

#include <filesystem>
#include <string>

#include "hub/listing.h"
#include "weir/observer.h"

namespace weir::hub {

enum class Condition {
  absent,
  sound,
  edited,  ///< A settings file that looks changed on purpose.
  damaged,
};

/// Hashing a model takes seconds, so each file of weights that passes gets a record of its stamp,
/// which stands for its hash until the file is next written.
class Inspector {
 public:
  enum class Trust { records, nothing };

  Inspector(std::filesystem::path records, Observer observer, Trust trust)
      : records_(std::move(records)), observer_(std::move(observer)), trust_(trust) {}

  /// `copy` holds the repository's file `path`. If it cannot be read, that is thrown.
  Condition inspect(const std::filesystem::path& copy, const std::string& path,
                    const FileInfo& file) const;

  /// Records that the copy has just been seen to have its hash.
  void vouch(const std::filesystem::path& copy, const std::string& path,
             const FileInfo& file) const;

 private:
  std::filesystem::path records_;
  Observer observer_;
  Trust trust_;
};

}  // namespace weir::hub
