#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace weir {

/// A model's file, open for reading at any offset from any thread.
///
/// It is read, not mapped: the weights are repacked anyway, mapped pages would count as resident
/// memory, and a file that shrinks under a mapping ends the process instead of giving an error.
class File {
 public:
  explicit File(std::filesystem::path path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  /// Fills all of `out`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  std::string read(std::uint64_t offset, std::size_t count) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// All of a text file, decoded by its byte-order mark. Throws if it holds a NUL.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace weir
