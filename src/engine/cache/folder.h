#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/hash.h"

namespace weir::engine {

/// Names one file: the KV page in which a prefix ends, and with `state`, the recurrent state there.
struct Block {
  int end = 0;
  Hash hash = {};  ///< Of the model, the salt and the prefix.
  bool state = false;
};

/// The files of a cache folder, which other processes may share. A file appears whole or not at
/// all, is never changed, and is checked whenever it is read. The least recently used go first.
/// Whatever else is in the folder is left as it is, and the last of the disk's room is left free.
///
/// One thread may read while another writes.
class Folder {
 public:
  using Time = std::chrono::system_clock::time_point;
  using Notice = std::function<void(std::string)>;

  /// Each size is the largest number if it is not known.
  static std::filesystem::space_info measure_disk(const std::filesystem::path& path);

  struct Limits {
    std::uint64_t bytes = 0;
    std::chrono::duration<double> age{};  ///< 0 is none.
    std::function<std::filesystem::space_info(const std::filesystem::path&)> disk = measure_disk;
  };

  /// Makes the folder if need be. Throws unless it is one that this user can keep private files in.
  static void prepare(const std::filesystem::path& path);

  /// Clears away half-written files, and gives notice of those that are not this model's.
  Folder(std::filesystem::path path, Limits limits, const Hash& model, Notice notice);

  /// Removes the files, of any model, that have been unused for longer than the limit.
  void expire();

  /// The ends of this model's blocks with `state`, from the last to the first.
  std::vector<int> state_ends() const;

  bool has(const Block& block) const;

  /// Fills `out`, or returns false. A file that is there but of no use gets a notice, and is
  /// removed if its bytes are wrong.
  bool read(const Block& block, std::span<std::byte> out) const;

  /// Marks the block as used at that time. False if it is not there.
  bool touch(const Block& block, Time time) const;

  /// Makes room from files that were last used before `spare`. False, with a notice, on failure.
  bool write(const Block& block, std::span<const std::byte> bytes, Time time, Time spare);

 private:
  std::filesystem::path path_of(const Block& block) const;
  void survey() const;
  std::uint64_t room_on_disk() const;
  bool make_room(std::uint64_t bytes, Time spare);
  bool write_failed(const std::string& cause);

  const std::filesystem::path path_;
  const Limits limits_;
  const std::string model_;  ///< What the names of this model's files begin with.
  const Notice notice_;
  std::uint64_t counted_ = 0;  ///< Bytes in the folder when it was last listed.
  std::uint64_t budget_ = 0;   ///< What it might then hold, given the room on its disk.
  std::uint64_t written_ = 0;  ///< Since then, by this process.
  std::string last_failure_;
};

}  // namespace weir::engine
