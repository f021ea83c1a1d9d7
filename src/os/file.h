#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "base/hash.h"
#include "os/descriptor.h"

namespace weir {

/// A model's file, open for reading at any offset from any thread. Every read gives the bytes that
/// it had when it was opened, or throws.
///
/// It is read, not mapped: the weights are repacked anyway, mapped pages would count as resident
/// memory, and a file that shrinks under a mapping ends the process instead of giving an error.
class File {
 public:
  using Fetch = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

  explicit File(std::filesystem::path path);
  /// A file that has yet to be downloaded to `path`. Only its header is worth reading.
  File(std::filesystem::path path, std::uint64_t size, Fetch fetch);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return opened_.size; }
  const FileStamp& stamp() const { return opened_; }
  bool is_remote() const { return !descriptor_; }

  /// Fills all of `out`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  std::string read(std::uint64_t offset, std::size_t count) const;

  /// Has the system start to read these bytes, and does not wait for them.
  void expect(std::uint64_t offset, std::uint64_t count) const;

  /// Throws, now and ever after, if the file has been written to since it was opened. To rename it,
  /// remove it or put another in its place does no harm.
  void check_unchanged() const;

 private:
  Hash sample() const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  Fetch fetch_;
  FileStamp opened_;
  Hash sample_ = {};
  mutable std::atomic<std::int64_t> sampled_at_ = 0;  ///< A FileStamp::changed.
  mutable std::atomic<bool> overwritten_ = false;
};

/// All of a model's text file, less any byte-order mark. Throws unless it is UTF-8 with no NUL.
std::string read_text_file(const std::filesystem::path& path);

/// False only if nothing has the name. A broken link or a file that cannot be reached is there, so
/// that it gives an error, and is not taken for absent.
bool is_there(const std::filesystem::path& path);

}  // namespace weir
