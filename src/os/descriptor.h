// File descriptors: ownership, whole reads and writes, locks, and atomic replacement. A failure is
// reported through errno, since each caller has its own message for it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace weir {

constexpr int standard_input = 0;
constexpr int standard_output = 1;
constexpr int standard_error = 2;

namespace opening {
enum : std::uint8_t {
  read = 1 << 0,
  write = 1 << 1,
  create = 1 << 2,      ///< If it is not there.
  create_new = 1 << 3,  ///< And fail if it is.
  append = 1 << 4,
  no_link = 1 << 5,     ///< Do not follow one.
  no_wait = 1 << 6,     ///< For a named pipe's other end.
  no_writers = 1 << 7,  ///< Keep them out meanwhile, if the system can.
};
}

/// Who may use a new file.
enum class Users { owner, any };

/// Owns a file descriptor, which child processes do not inherit. The file may be renamed or removed
/// while it is open.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes a sum of `opening`'s flags. The result is false if it fails.
  Descriptor(const std::filesystem::path& path, unsigned flags, Users users = Users::any);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_ = -1;
};

// These go on after a signal, and wait for a non-blocking descriptor. With no offset, they use the
// descriptor's own position, which a call with one leaves undefined.

/// The count of bytes read, which is less than `out` holds only at the end of the file.
std::optional<std::size_t> read_up_to(int descriptor, std::span<std::byte> out,
                                      std::optional<std::uint64_t> offset = {});

bool write_all(int descriptor, std::span<const std::byte> bytes,
               std::optional<std::uint64_t> offset = {});

inline bool write_all(int descriptor, std::string_view text,
                      std::optional<std::uint64_t> offset = {}) {
  return write_all(descriptor, std::as_bytes(std::span(text)), offset);
}

/// Returns when what was written is on the disk.
bool sync(const Descriptor& file);
bool resize(const Descriptor& file, std::uint64_t size);
/// Makes the file at least that long, and takes the disk's room for the new part now.
bool extend(const Descriptor& file, std::uint64_t size);
/// Lets the owner's group write too, whatever the umask.
void share_with_group(const Descriptor& file);

using FileTime = std::chrono::system_clock::time_point;

bool set_modified(const Descriptor& file, FileTime time);
/// Of a link itself, if the path names one.
bool set_modified(const std::filesystem::path& path, FileTime time);

/// What the file system says of a file's contents. Any write changes it.
struct FileStamp {
  std::uint64_t size = 0;
  std::int64_t modified = 0;  ///< In nanoseconds since 1970. A program may set it back.
  std::int64_t changed = 0;   ///< No program can, but a new mode, owner or link also moves it.
};

struct FileStatus {
  FileStamp stamp;
  bool is_file = false;  ///< A regular one.
  bool is_folder = false;
  bool is_own = false;
  bool is_removed = false;
};

std::optional<FileStamp> stamp_of(const Descriptor& file);
std::optional<FileStatus> status_of(const Descriptor& file);
/// Of a link itself, if the path names one.
std::optional<FileStatus> status_of(const std::filesystem::path& path);

enum class Lock { taken, busy, unavailable };

/// A lock file is locked as Python's filelock does it. On Windows, that would keep readers out.
enum class Locking { data_file, lock_file };

/// Takes an exclusive, advisory lock, which lasts until the descriptor is closed. `try_lock` does
/// not wait for another holder. Some file systems have no locks.
Lock try_lock(const Descriptor& file, Locking kind = Locking::data_file);
Lock wait_for_lock(const Descriptor& file, Locking kind = Locking::data_file);

/// Succeeds too if something has the name already.
bool make_private_folder(const std::filesystem::path& path);

/// errno is ENOSYS where there are no symbolic links, as on exFAT. Windows counts as such a place,
/// since only some of its users may make them.
bool make_link(const std::filesystem::path& target, const std::filesystem::path& link);

/// Takes the place of any file at `to`, even one that is open.
bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Never a folder.
bool remove_file(const std::filesystem::path& path);

/// Has `make` create a file whose name begins with `prefix`, and renames that to `path`, so that no
/// reader sees it half written. If either step fails, the temporary file is removed.
bool replace_atomically(const std::filesystem::path& path, const std::filesystem::path& prefix,
                        const std::function<bool(const std::filesystem::path& temporary)>& make);

/// The same, for a file that holds `text` and is on the disk before it takes the name.
bool replace_durably(const std::filesystem::path& path, const std::filesystem::path& prefix,
                     std::string_view text, Users users = Users::any);

}  // namespace weir
