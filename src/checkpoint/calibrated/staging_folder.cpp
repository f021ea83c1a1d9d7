#include "checkpoint/calibrated/staging_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "base/error.h"
#include "os/file.h"
#include "os/paths.h"

namespace weir::checkpoint::calibrated {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view journal_name = ".weir-journal";

void check(int error, const fs::path& path) {
  if (error == 0) return;
  fail(ErrorKind::resources, "cannot write ", quote(path.native()), ": ", std::strerror(error),
       "; free some space, or choose another folder");
}

/// Runs `action`, which returns an errno, on a file that is open for writing.
template <class Action>
void with_file(const fs::path& path, const Action& action) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) check(errno, path);
  const int error = action(file);
  ::close(file);
  check(error, path);
}

/// Removes what the journal names. Anything else stays, and so then does the folder.
void clear(const fs::path& staging) {
  std::ifstream journal(staging / journal_name);
  for (std::string name; std::getline(journal, name);) {
    if (name.find('/') == name.npos) ::unlink((staging / name).c_str());
  }
  ::unlink((staging / journal_name).c_str());
  ::rmdir(staging.c_str());
}

/// Clears the staging folders that killed processes left for `folder`. Throws if one is in use.
void clear_stale(const fs::path& place, const std::string& prefix, const fs::path& folder) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(place, unreadable)) {
    if (!entry.path().filename().native().starts_with(prefix) || entry.is_symlink()) continue;
    const int journal = ::open((entry.path() / journal_name).c_str(), O_RDWR | O_CLOEXEC);
    if (journal < 0) continue;
    const bool in_use = ::flock(journal, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    ::close(journal);
    if (in_use) {
      fail(ErrorKind::resources, "another process is writing ", quote(folder.native()),
           "; wait for it, or name a new folder");
    }
    clear(entry);
  }
}

/// A new volume has "lost+found", and a new repository has hidden files.
bool is_vacant(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::ranges::all_of(fs::directory_iterator(folder), [](const fs::path& entry) {
           return is_hidden(entry.native()) || entry.filename() == "lost+found";
         });
}

[[noreturn]] void refuse_occupied(const fs::path& path) {
  fail(ErrorKind::resources, quote(path.native()),
       " exists already; remove it, or name a new folder");
}

}  // namespace

StagingFolder::StagingFolder(const fs::path& folder)
    : folder_(fs::weakly_canonical(fs::absolute(folder))) {
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  const bool exists = is_there(folder_);
  if (exists && !is_vacant(folder_)) refuse_occupied(folder);
  const fs::path place = exists ? folder_ : folder_.parent_path();
  const std::string prefix = concat(exists ? "" : folder_.filename().native(), ".weir-partial-");
  clear_stale(place, prefix, folder);

  staging_ = place / concat(prefix, std::random_device()());
  std::error_code error;
  fs::create_directories(staging_, error);
  check(error.value(), folder_);
  journal_ =
      ::open((staging_ / journal_name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (journal_ < 0) {
    const int cause = errno;
    ::rmdir(staging_.c_str());
    check(cause, folder_);
  }
  ::flock(journal_, LOCK_EX);
}

StagingFolder::~StagingFolder() {
  clear(staging_);
  ::close(journal_);
}

void StagingFolder::put(std::string_view file, std::uint64_t offset,
                        std::span<const std::byte> bytes, std::uint64_t reserve) {
  if (std::ranges::count(files_, file) == 0) {
    const std::string line = concat(files_.emplace_back(file), '\n');
    if (::write(journal_, line.data(), line.size()) < 0) check(errno, staging_);
  }
  with_file(staging_ / file, [&](int descriptor) {
    while (!bytes.empty()) {
      const ssize_t written =
          ::pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return errno;
      offset += written;
      bytes = bytes.subspan(written);
    }
    return reserve ? ::posix_fallocate(descriptor, static_cast<off_t>(offset),
                                       static_cast<off_t>(reserve))
                   : 0;
  });
}

void StagingFolder::commit() {
  for (const std::string& file : files_) {
    with_file(staging_ / file, [](int descriptor) { return ::fsync(descriptor) == 0 ? 0 : errno; });
    if (is_there(folder_ / file)) refuse_occupied(folder_ / file);
  }
  std::error_code error;
  fs::create_directory(folder_, error);
  check(error.value(), folder_);
  for (const std::string& file : files_) {
    fs::rename(staging_ / file, folder_ / file, error);
    check(error.value(), folder_);
  }
}

}  // namespace weir::checkpoint::calibrated
